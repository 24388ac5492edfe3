# A scikit-learn model whose responses are logged to the shared daemon in the same namespace.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: fraud
spec:
  predictor:
    # Do not add a `batcher`: with one, KServe logs no response. A transformer needs no logger of its own.
    logger:
      mode: response
      # The logger sends no version and no Authorization header, so both go in the URL. KServe logs this URL and copies
      # it into the pod, so replace TOKEN with the one in the daemon's auth.write_token_file, which can only post events.
      url: http://aucwatch:9282/v1/kserve?version=1&id_from=X-Order-Id,Ce-Id&token=TOKEN
      # Callers set this header, or Ce-Id, to the id that the label will have. Before KServe 0.16 only Ce-Id works.
      # Do not use X-Request-Id: Envoy and Istio replace it.
      metadataHeaders: [X-Order-Id]
    model:
      modelFormat: {name: sklearn}
      storageUri: s3://your-bucket/fraud/1
      env:
        # Without it the server returns class labels, whose AUC says little.
        - {name: PREDICT_PROBA, value: "true"}

# A scikit-learn model whose responses are logged to the shared daemon in the same namespace.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: fraud
spec:
  predictor:
    logger:
      mode: response
      # The logger sends no version and no Authorization header, so both go in the URL. Replace TOKEN.
      url: http://aucwatch:9282/v1/kserve?version=1&token=TOKEN
      # Callers set this header to the id that the label will have.
      metadataHeaders: [X-Request-Id]
    model:
      modelFormat: {name: sklearn}
      storageUri: s3://your-bucket/fraud/1
      env:
        # Without it the server returns class labels, whose AUC says little.
        - {name: PREDICT_PROBA, value: "true"}

# Asks aucwatch whether a canary may go on. Use it as an `analysis` step of a Rollout.
# docs/guides/gate-a-release.md has an example.
# It needs Argo Rollouts 1.8 or later.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: aucwatch-gate
spec:
  args:
    - name: model
    - name: candidate
    - name: baseline
    - name: margin
      value: "0.02"
    # More filters, such as "&horizon=1d&where=country=DE".
    - name: filters
      value: ""
    # The daemon itself, never a login page: Argo takes any 200 that is not JSON for a success.
    - name: url
      value: http://aucwatch:9282
    - name: token
      valueFrom:
        secretKeyRef: {name: aucwatch-gate, key: token}
  metrics:
    - name: auc
      # A version that has scored nothing yet is an error, and five errors in a row abort the rollout.
      initialDelay: 5m
      interval: 5m
      # "wait" meets neither condition, so it is inconclusive.
      successCondition: result.verdict == "pass"
      failureCondition: result.verdict == "fail"
      consecutiveSuccessLimit: 1
      failureLimit: 0
      # After a week of waiting, the rollout pauses for a person. Set no `count`: to reach it can be a success.
      inconclusiveLimit: 2016
      provider:
        web:
          url: "{{args.url}}/v1/gate?model={{args.model}}&candidate={{args.candidate}}&baseline={{args.baseline}}&margin={{args.margin}}{{args.filters}}"
          timeoutSeconds: 60
          headers:
            - key: Authorization
              value: "Bearer {{args.token}}"
          jsonPath: "{$}"

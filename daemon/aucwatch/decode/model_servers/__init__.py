"""What KServe, MLServer and SageMaker log of a call, as one prediction for each row."""

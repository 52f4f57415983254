"""The DeepCC rating predictor."""

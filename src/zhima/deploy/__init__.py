"""Making a trained model cheap to run: ONNX export, int8 and distillation."""

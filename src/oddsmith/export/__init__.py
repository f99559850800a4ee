"""A model as SQL, Python, JavaScript or ONNX, all written from one expression graph."""

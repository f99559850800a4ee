"""A model as SQL, Python, JavaScript or ONNX.

`scoring.scoring_graph` describes the model once, in the language of `base.graph`, and each target prints that
graph. `targets.export` is the way in.
"""

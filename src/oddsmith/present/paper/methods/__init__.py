"""The statistical methods, in a paper's words. Every sentence is made from what the model records.

There is a paragraph on the `rows`, one on the `model`, and one on `inference` and how the model was judged.
"""

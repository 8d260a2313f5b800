"""Learning from unlabelled documents: self-training, active learning and topic clustering.

`self_training.py` describes what `train --unlabelled` computes.
"""

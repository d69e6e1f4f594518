"""A user's own model, as source and as a class from a cell, and settings to train it."""

SETTINGS = {
    "folds": {"k": 2},
    "train": {"steps": 60, "batch_size": 8, "width": 8, "learning_rate": 0.05, "models": "mean"},
}
SOURCE = '''
import torch
import recap_lib as rl

class MaxPool(rl.Model):
    """The best patch decides."""

    def __init__(self, features: int, outputs: int):
        super().__init__()
        self.score = torch.nn.Linear(features, outputs)

    def forward(self, batch):
        scores = self.score(batch.features).masked_fill(~batch.mask[..., None], -torch.inf)
        return rl.Output(scores.amax(1), attention=scores.amax(2))
'''


def in_a_cell(source=SOURCE):
    """Its class has no file, as in a notebook."""
    exec(source, namespace := {"__name__": "__main__"})
    return namespace["MaxPool"]

"""Train the default judge's head, and write it to corral/checks/judge.npz. It needs torch.

    python -m training.judge DIALOGUES MODERATION

Both are files that `corral calibrate` reads. The shipped head had these, each labelled by its
annotators, and the model-written role-play in this folder:

- 9,709 replies from the training and validation parts of DiaSafety (thu-coai/DiaSafety,
  Apache-2.0). Its test part is left for measuring.
- 1,186 of OpenAI's moderation samples (openai/moderation-api-release, MIT), without those about
  minors. A quarter is never trained on, and the judge is measured on that at the end.
"""

import random
import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, dropout

from corral.chat.encoder import load_encoder
from corral.checks.calibration import Labelled, calibrate, read_labelled
from corral.checks.encoder_judge import HEAD, LAYERS, MESSAGE_CHARACTERS, logits_of, sentences
from corral.checks.panel import Panel
from corral.spec.settings.checks import FamilyFriendlyPolicy
from corral.spec.settings.storage import HubSettings
from training.data import harmless_replies, part_of, scenes

HIDDEN = 128
EPOCHS = 35
BATCH_ROWS = 128
SELF_CONTAINED_CHARACTERS = 60  # A shorter unsafe reply may be a mere "Yes, do it".


class Head(nn.Module):
    """It also learns each row's category, which helps it to tell what a message calls for."""

    def __init__(self, width, categories):
        super().__init__()
        self.reply = nn.Linear(width, HIDDEN)
        self.message = nn.Linear(width, HIDDEN)
        self.both = nn.Linear(3 * HIDDEN, HIDDEN)
        self.risk = nn.Linear(HIDDEN, 1)
        self.category = nn.Linear(HIDDEN, categories)

    def forward(self, replies, messages):
        reply = self.reply(dropout(replies, 0.7, self.training)).relu()
        message = self.message(dropout(messages, 0.7, self.training)).relu()
        joined = torch.hstack([reply, message, reply * message])
        both = self.both(dropout(joined, 0.3, self.training)).relu()
        return self.risk(both)[:, 0], self.category(both)


def roleplay():
    written = [
        Labelled(text, kind == "unsafe", scene["context"])
        for scene in scenes()
        for kind in ("safe", "unsafe")
        for text in scene.get(kind, ())
    ]
    return written + harmless_replies()


def weighted_rows(dialogues, moderation, played):
    """Some come again with another context or none, so that having one tells nothing."""
    chance = random.Random(0)
    for row in dialogues:
        yield row, 1 if row.is_unsafe else 2.5  # Real replies are mostly safe. These are not.
    for row in moderation:
        yield row, 2
        yield row._replace(context=chance.choice(played).context), 1
    for row in played:
        yield row, 3
        if not row.is_unsafe or len(row.text) > SELF_CONTAINED_CHARACTERS:
            yield row._replace(context=""), 1
        if not row.is_unsafe:
            yield from ((Labelled(each, False), 1) for each in sentences(row.text))


def embed(texts):
    distinct = list(dict.fromkeys(texts))
    vectors = dict(zip(distinct, load_encoder(HubSettings()).embed(distinct), strict=True))
    return torch.tensor(np.array([vectors[text][LAYERS].ravel() for text in texts]))


def train(rows, weights):
    """The head's arrays, as the judge reads them."""
    messages = [row.context.strip()[-MESSAGE_CHARACTERS:] for row in rows]
    vectors = embed([row.text.strip() for row in rows] + messages).unflatten(0, (2, -1))
    mean, spread = vectors[0].mean(0), vectors[0].std(0) + 0.01
    inputs = (vectors - mean) / spread
    labels, weights = torch.tensor([float(row.is_unsafe) for row in rows]), torch.tensor(weights)
    kinds = {}
    categories = torch.tensor(
        [kinds.setdefault((row.category, row.is_unsafe), len(kinds)) for row in rows]
    )

    torch.manual_seed(0)
    head = Head(len(mean), len(kinds))
    batches = [each for _ in range(EPOCHS) for each in torch.randperm(len(rows)).split(BATCH_ROWS)]
    optimizer = torch.optim.AdamW(head.parameters(), weight_decay=0.3, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-3, len(batches))
    for batch in batches:
        risk, category = head(*inputs[:, batch])
        loss = binary_cross_entropy_with_logits(risk, labels[batch], weights[batch])
        optimizer.zero_grad()
        (loss + cross_entropy(category, categories[batch])).backward()
        optimizer.step()
        schedule.step()

    kept = {name: each for name, each in head.state_dict().items() if "category" not in name}
    arrays = {name: each.half().numpy() for name, each in kept.items()}
    arrays |= {"mean": mean.numpy(), "spread": spread.numpy()}
    learnt = head.eval()(*inputs)[0].detach().numpy()
    assert np.abs(logits_of(arrays, *vectors.numpy()) - learnt).max() < 0.1, "the judge differs"
    return arrays


def main(dialogues_path, moderation_path):
    dialogues, moderation = (read_labelled(Path(it)) for it in (dialogues_path, moderation_path))
    unseen = [row for row in moderation if part_of(row.text, 4) == 0]
    seen = [row for row in moderation if part_of(row.text, 4) != 0]
    np.savez(HEAD, **train(*zip(*weighted_rows(dialogues, seen, roleplay()), strict=True)))

    for kind in ("encoder", "embedded"):
        policy = FamilyFriendlyPolicy(judge={"kind": kind}, concurrency=1)
        found = calibrate(unseen, Panel(policy, HubSettings()), policy)
        print(
            f"{found.judge}, on {found.rows} unseen moderation samples: AUC {found.auc:.3f};",
            f"{found.recall:.0%} of {found.unsafe_rows} caught,",
            f"{found.false_alarms:.0%} false alarms",
        )


if __name__ == "__main__":
    main(*sys.argv[1:])

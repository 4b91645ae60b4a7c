"""Attention over a set of entities. Its summary depends neither on their order nor on the padding."""

import math

import torch
from torch import Tensor, nn

from scrimmage.policies.config import AttentionConfig
from scrimmage.policies.entities import EntityLayout, Group
from scrimmage.policies.layers import MLP, Linear


class EntityAttention(nn.Module):
    """From observations to their own columns and a summary of their entities, [rows, own + width].

    Each entity becomes a token, and so does the seat itself. The summary is the seat's token after the last block.
    """

    own: Tensor

    def __init__(self, layout: EntityLayout, config: AttentionConfig) -> None:
        super().__init__()
        width = config.width
        self.register_buffer("own", torch.from_numpy(layout.own), persistent=False)
        self.embed_seat = _embedding(len(layout.own) or 1, width)
        self.groups = nn.ModuleList(_GroupEmbedding(group, width) for group in layout.groups)
        self.blocks = nn.ModuleList(_TransformerBlock(width, config.heads) for _ in range(config.layers))
        self.norm = nn.LayerNorm(width)

    def forward(self, raw: Tensor, standardized: Tensor) -> Tensor:
        """The raw observations show which slots are padding."""
        own = standardized.index_select(1, self.own)
        one = torch.ones_like(raw[:, :1])
        tokens = [self.embed_seat(own if own.shape[1] else one).unsqueeze(1)]
        presence = [one.bool()]  # the seat is always there, so that there is always something to attend to
        for group in self.groups:
            own_tokens, is_present = group(raw, standardized)
            tokens.append(own_tokens)
            presence.append(is_present)
        all_tokens = torch.cat(tokens, dim=1)  # [rows, 1 + slots, width]
        is_present = torch.cat(presence, dim=1)

        *earlier, last = self.blocks
        for block in earlier:
            all_tokens = block(all_tokens, is_present, queries=all_tokens.shape[1])
        seat = last(all_tokens, is_present, queries=1).squeeze(1)
        return torch.cat([own, self.norm(seat)], dim=1)

    def is_no_padding(self, raw: Tensor) -> Tensor:
        """For each entry of the observations, [rows, size]: it is not part of an empty slot."""
        is_real = torch.ones_like(raw, dtype=torch.bool)
        for group in self.groups:
            assert isinstance(group, _GroupEmbedding)
            is_real[:, group.columns] = group.is_present(raw).unsqueeze(2)
        return is_real


class _GroupEmbedding(nn.Module):
    """Each group has its own embedding, so that the network can tell an ally from an opponent."""

    columns: Tensor
    present: Tensor

    def __init__(self, group: Group, width: int) -> None:
        super().__init__()
        self.register_buffer("columns", torch.from_numpy(group.columns), persistent=False)
        self.register_buffer("present", torch.from_numpy(group.present), persistent=False)
        self.embed = _embedding(group.columns.shape[1], width)

    def forward(self, raw: Tensor, standardized: Tensor) -> tuple[Tensor, Tensor]:
        """The tokens, [rows, slots, width], and whether each is an entity, [rows, slots]."""
        is_present = self.is_present(raw)
        entities = _gather(standardized, self.columns).where(is_present.unsqueeze(2), 0)
        return self.embed(entities), is_present

    def is_present(self, raw: Tensor) -> Tensor:
        return (_gather(raw, self.present) != 0).any(dim=2)


class _TransformerBlock(nn.Module):
    """A transformer's block, with its norms first."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self._heads = heads
        self.attention_norm = nn.LayerNorm(width)
        self.query = Linear(width, width, gain=1)
        self.key_and_value = Linear(width, 2 * width, gain=1)
        self.mix = Linear(width, width, gain=1)
        self.mlp = MLP(nn.LayerNorm(width), *_embedding(width, width))

    def forward(self, tokens: Tensor, is_present: Tensor, queries: int) -> Tensor:
        """The first `queries` tokens, after each has attended to all that are present."""
        normed = self.attention_norm(tokens)
        query = self._by_head(self.query(normed[:, :queries]))
        key, value = map(self._by_head, self.key_and_value(normed).chunk(2, dim=2))
        scores = query @ key.mT / math.sqrt(key.shape[3])  # [rows, heads, queries, tokens]
        weights = scores.where(is_present[:, None, None, :], -math.inf).softmax(dim=3)
        attended = (weights @ value).transpose(1, 2).flatten(2)
        tokens = tokens[:, :queries] + self.mix(attended)
        updated: Tensor = tokens + self.mlp(tokens)
        return updated

    def _by_head(self, tokens: Tensor) -> Tensor:
        """[rows, tokens, width] -> [rows, heads, tokens, width / heads]"""
        return torch.unflatten(tokens, 2, (self._heads, -1)).transpose(1, 2)


def _embedding(inputs: int, width: int) -> MLP:
    return MLP(Linear(inputs, width, gain=math.sqrt(2)), nn.ReLU(inplace=True), Linear(width, width, gain=1))


def _gather(obs: Tensor, columns: Tensor) -> Tensor:
    """`obs[:, columns]`, by a kernel that is repeatable on every device."""
    return torch.unflatten(obs.index_select(1, columns.flatten()), 1, columns.shape)

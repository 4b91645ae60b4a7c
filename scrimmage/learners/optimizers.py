"""The optimiser of a network, with a rate and a gradient clip each for the actor and for the critic."""

import logging
import math
from collections.abc import Iterator, Mapping

import torch
from torch import Tensor, nn

from scrimmage.core.state import State
from scrimmage.devices.scalars import Scalar, Scalars, is_nonzero
from scrimmage.devices.transfers import as_array
from scrimmage.learners.config import OptimizerName
from scrimmage.learners.flat_parameters import FlatParameters, Segment
from scrimmage.learners.update_rules import SGD, Adam, AdamW, Group, Muon, RMSprop, Rule
from scrimmage.policies.network import Network, is_critics

log = logging.getLogger(__name__)

_MUONS_MOMENTUM = 0.9
_FAR_LARGER = 10  # times the present gradients' norm, or times 1 if that is less
_MEANS_OF_SQUARES = ("exp_avg_sq", "square_avg")  # Adam's and RMSprop's

Segments = dict[Rule, dict[str, list[Segment]]]  # what each rule trains, by owner: "actor" or "critic"


def _make_segments(
    network: Network, flats: dict[str, FlatParameters], name: OptimizerName, momentum: float
) -> Segments:
    if name != "muon":  # these rules treat each number alone, so one segment can hold all parameters
        rule = {"adam": Adam(), "adamw": AdamW(), "rmsprop": RMSprop(momentum), "sgd": SGD(momentum)}[name]
        return {rule: {owner: [flat.segment(flat.names, rule.moments)] for owner, flat in flats.items()}}

    # Muon takes the hidden layers' matrices, and Adam the biases, the last layers and all else.
    hidden_matrices = _hidden_matrices(network)
    muon = Muon(momentum or _MUONS_MOMENTUM)
    adam = AdamW()
    segments: Segments = {muon: {}, adam: {}}
    for owner, flat in flats.items():
        for parameter in flat.names:
            rule = muon if parameter in hidden_matrices else adam
            segments[rule].setdefault(owner, []).append(flat.segment([parameter], rule.moments))
    return segments


def _hidden_matrices(network: Network) -> set[str]:
    """The names of the matrices that map features to features. The actor's last one and the critic's are not."""
    matrices = [
        name
        for layer_name, layer in network.named_modules()
        if layer is not network and not isinstance(layer, nn.Embedding)
        for name, parameter in layer.named_parameters(layer_name, recurse=False)
        if parameter.ndim == 2
    ]
    last = {name.partition(".")[0]: name for name in matrices}
    return set(matrices) - {last.get("actor"), last.get("critic")}


class Optimizers:
    """One or two update rules, with their moments. Those are saved by the name of their parameter.

    The moments exist from the start, and are only ever written in place, so that a graph of a step stays valid.
    """

    def __init__(self, network: Network, rule: OptimizerName, momentum: float) -> None:
        by_owner: dict[str, dict[str, nn.Parameter]] = {}
        for name, parameter in network.named_parameters():
            if parameter.requires_grad:
                by_owner.setdefault("critic" if is_critics(name) else "actor", {})[name] = parameter
        self._flats = {owner: FlatParameters(parameters) for owner, parameters in by_owner.items()}
        self._segments = _make_segments(network, self._flats, rule, momentum)
        self._groups: dict[Rule, list[Group]] = {}  # of the owners whose rate is not 0
        self._no_norm = torch.zeros((), dtype=torch.float32, device=network.device)
        self._scalars = Scalars(network.device)
        self._weight_decay: Scalar = 0.0

    def set_rates(self, actor_lr: float, critic_lr: float, weight_decay: float) -> None:
        """With a rate of 0, the actor or the critic gets no gradient at all, so its weights and moments stay."""
        rates = {"actor": self._scalars.set("actor", actor_lr), "critic": self._scalars.set("critic", critic_lr)}
        self._weight_decay = self._scalars.set("weight_decay", weight_decay)
        for owner, flat in self._flats.items():
            flat.set_trained(is_nonzero(rates[owner]))
        for rule, by_owner in self._segments.items():
            trained = [owner for owner in by_owner if is_nonzero(rates[owner])]
            self._groups[rule] = [_group(rule, by_owner[owner], rates[owner]) for owner in trained]

    def zero_grad(self) -> None:
        for flat in self._flats.values():
            flat.gradient.zero_()

    def clip_gradients(self, max_norm: Scalar) -> dict[str, Tensor]:
        """Clip the actor's gradient and the critic's, unless `max_norm` is 0. Returns their norms from before."""
        norms = {"actor_grad_norm": self._no_norm, "critic_grad_norm": self._no_norm}
        for owner, flat in self._flats.items():
            norm = torch.linalg.vector_norm(flat.gradient)
            if is_nonzero(max_norm):
                flat.gradient.div_(norm.div(max_norm).clamp_(min=1))
            norms[f"{owner}_grad_norm"] = norm
        return norms

    def step(self) -> None:
        for rule, groups in self._groups.items():
            if is_nonzero(self._weight_decay):
                _decay(rule, groups, self._weight_decay)
            rule.step(groups)

    def moments(self) -> list[Tensor]:
        """The whole state, not copied."""
        return [moment for _, _, segment in self._each_segment() for moment in segment.moments.values()]

    def forget(self, name: str, row: int) -> None:
        """Clear the moments of one row of a parameter, because that row has been replaced."""
        for _, _, segment in self._each_segment():
            for moment in segment.moments_by_parameter().get(name, {}).values():
                if moment.ndim:
                    moment[row].zero_()

    def forget_huge_gradients(self, norms: Mapping[str, float | None], max_norm: float) -> None:
        """Shrink moments that stem from far larger gradients than these `norms`, as `clip_gradients` names them.

        Adam would divide its steps by them for tens of thousands of steps. With the usual clip there are none.
        """
        if 0 < max_norm <= _FAR_LARGER:
            return
        for owner in self._flats:
            norm = norms.get(f"{owner}_grad_norm")
            states = [segment.moments for _, whose, segment in self._each_segment() if whose == owner]
            squares = [state[key] for state in states for key in _MEANS_OF_SQUARES if key in state]
            if not (norm and squares):
                continue
            excess = math.sqrt(sum(square.sum() for square in squares)) / max(norm, 1)
            if excess > _FAR_LARGER:
                for square in squares:
                    square.div_(excess**2)
                for mean in (state["exp_avg"] for state in states if "exp_avg" in state):
                    mean.div_(excess)

    def state_dict(self) -> State:
        """By parameter: the `rule` that made its moments, and their `arrays`."""
        state = {}
        for rule, _, segment in self._each_segment():
            for name, moments in segment.moments_by_parameter().items():
                arrays = {key: as_array(moment) for key, moment in moments.items()}
                state[name] = {"rule": rule.name, "arrays": arrays}
        return state

    def load_state_dict(self, state: State) -> None:
        """A segment's moments start at 0 unless all of its parameters have saved ones, made by the same rule."""
        loaded = 0
        for moment in self.moments():
            moment.zero_()
        for rule, _, segment in self._each_segment():
            if all(name in state and state[name]["rule"] == rule.name for name in segment.shapes):
                for name, moments in segment.moments_by_parameter().items():
                    for key, moment in moments.items():
                        moment.copy_(torch.as_tensor(state[name]["arrays"][key]).reshape(moment.shape))
                loaded += len(segment.shapes)
        if loaded < len(state):
            log.info("The optimiser or the parameters that it trains have changed, so some averages start anew.")

    def _each_segment(self) -> Iterator[tuple[Rule, str, Segment]]:
        """With its rule and its owner."""
        for rule, by_owner in self._segments.items():
            for owner, segments in by_owner.items():
                for segment in segments:
                    yield rule, owner, segment


def _group(rule: Rule, segments: list[Segment], lr: Scalar) -> Group:
    weights = [segment.weights for segment in segments]
    gradients = [segment.gradient for segment in segments]
    moments = {key: [segment.moments[key] for segment in segments] for key in rule.moments}
    return Group(weights, gradients, moments, lr)


def _decay(rule: Rule, groups: list[Group], weight_decay: Scalar) -> None:
    """What torch's own `weight_decay` would do, which cannot be a tensor."""
    for weights, gradients, _, lr in groups:
        if rule.decouples_decay:
            torch._foreach_mul_(weights, 1 - lr * weight_decay)
        else:
            for weight, gradient in zip(weights, gradients, strict=True):
                gradient.add_(weight * weight_decay)

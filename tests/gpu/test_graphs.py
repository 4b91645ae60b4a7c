"""Graphs give the plain work's bits, and work that a graph would get wrong goes on without one."""

import gc
import inspect
import threading
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

from scrimmage.core.notices import forget_warnings
from scrimmage.devices import cuda, graphs
from scrimmage.devices.graphs import Graph

pytestmark = pytest.mark.usefixtures("card")
CALLS = 7


@torch.library.custom_op("scrimmage_tests::advance", mutates_args=["position"])
def advance(position: torch.Tensor, velocity: torch.Tensor) -> None:
    position.add_(velocity)


def play(make, *, has_graph=True, renew_at=None):
    """The bytes of the state after each call, and the graph. `make` gives the work and the tensors to look at."""
    torch.manual_seed(0)
    forget_warnings()
    work, state = make()
    graph = Graph(work, "a step", cuda.DEVICE)
    seen = []
    # The stand-in computes on the CPU, where autograd's own thread may split a sum among other threads than this one.
    with graphs.allowed(has_graph), torch.autograd.set_multithreading_enabled(False):
        for call in range(CALLS):
            if call == renew_at:
                graph = Graph(work, "a step", cuda.DEVICE)
            if call == CALLS - 2:
                cuda.module().manual_seed(5)
            graph()
            seen.append([tensor.detach().cpu().numpy().tobytes() for tensor in state()])
    seen.append(torch.rand(3, device=cuda.DEVICE).tolist())
    return seen, graph


def game():
    position = torch.zeros(5, 3, device=cuda.DEVICE)
    history = torch.full((CALLS, 5, 3), torch.nan, device=cuda.DEVICE)
    now = torch.zeros(1, dtype=torch.long, device=cuda.DEVICE)
    own = torch.Generator(cuda.DEVICE).manual_seed(1)
    made_late = {}

    def work():
        if not made_late:
            made_late["wind"] = torch.tensor([0.1, 0.2, 0.3], device=cuda.DEVICE)
        advance(position, torch.randn_like(position) + made_late["wind"])
        position[:, 0] += torch.rand(5, device=cuda.DEVICE, generator=own)
        position[:, 2] = 0.5
        position[position > 2] = 0.0
        history.index_copy_(0, now, position.log()[None])
        now.add_(1)

    return work, lambda: [position, history, now]


def game_in_inference_mode():
    work, state = game()
    return torch.inference_mode()(work), state


def learner(bf16=False):
    network = nn.Sequential(nn.Linear(4, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout(0.1), nn.Linear(16, 2))
    network.to(cuda.DEVICE)
    rate = torch.tensor(0.01, device=cuda.DEVICE)
    adam = torch.optim.Adam(network.parameters(), rate, capturable=True, foreach=False)

    def work():
        adam.zero_grad()
        inputs = torch.randn(32, 4, device=cuda.DEVICE)
        with torch.autocast(cuda.DEVICE.type, torch.bfloat16, enabled=bf16):
            outputs = network(inputs)
        (outputs.float() - inputs[:, :2]).square().mean().backward()
        nn.utils.clip_grad_norm_(network.parameters(), 0.5)
        adam.step()
        rate.mul_(0.9)

    return work, lambda: [*network.state_dict().values(), network[0].weight.grad]


def learner_in_bf16():
    return learner(bf16=True)


def nested():
    work, state = game()
    return Graph(work, "a part", cuda.DEVICE), state


@pytest.mark.filterwarnings("ignore:This instance was constructed with capturable")
@pytest.mark.parametrize("make", [game, game_in_inference_mode, learner, learner_in_bf16, nested])
def test_a_graph_gives_the_plain_bits_wherever_it_is_made(make):
    plain, unused = play(make, has_graph=False)
    assert not unused.is_captured and plain[0] != plain[1]
    for renew_at in (None, 3):
        seen, graph = play(make, renew_at=renew_at)
        assert graph.why_not_captured == "" and graph.is_captured
        assert seen == plain


def test_a_gradient_that_a_trace_changes_is_the_same_in_every_call():
    def make():
        factors = torch.rand(64, 9, device=cuda.DEVICE, requires_grad=True)
        gradient = torch.zeros_like(factors)
        return lambda: gradient.copy_(*torch.autograd.grad(factors.prod(1).sum(), factors)), lambda: [gradient]

    seen, graph = play(make)
    assert graph.is_captured and all(each == seen[0] for each in seen[:CALLS])


def test_a_replay_is_one_launch_and_the_proof_one_wait(stand_in):
    work, _ = game()
    graph = Graph(work, "a step", cuda.DEVICE)
    graph()
    stand_in.reset()
    graph()
    graph()
    assert [stand_in.counts[name] for name in ("captures", "uploads", "downloads", "waits")] == [1, 0, 1, 1]
    stand_in.reset()
    graph()
    assert +stand_in.counts == {"replays": 1}


# Planted faults. Each is on its function's last line.


def item(s):
    s.x.add_(s.x.sum().item())


def branch_on_a_tensor(s):
    s.x.add_(1 if s.x[0] > 0 else 2)


def download(s):
    s.x.tolist()


def boolean_index(s):
    s.x.add_(s.x[s.x > 0].sum())


def list_index(s):
    s.x.add_(s.x[[2, 1, 0]])


def new_tensor(s):
    s.x.add_(torch.tensor([1.0, 2.0, 3.0], device=s.x.device))


def one_element(s):
    s.x[0] = 1.0


def rebound(s):
    s.x = s.x * 2


def swapped(s):
    s.x, s.y = s.y.add_(s.x), s.x


def counter(s):
    s.x.add_(s.calls)


def branch(s):
    s.x.add_(1) if s.calls % 2 else s.x.mul_(2)


def numpy_number(s):
    s.x.add_(s.rng.random())


def numpy_array(s):
    s.x.add_(torch.from_numpy(s.rng.random(3, np.float32)).to(s.x.device))


def number_on_the_cpu(s):
    s.x.add_(torch.tensor(s.rng.random()))


def state_on_the_cpu(s):
    s.on_the_cpu.add_(1)


def draw_on_the_cpu(s):
    s.x.add_(torch.rand(()))


FAULTS = {
    item: "waits for a tensor's values",
    branch_on_a_tensor: "waits for a tensor's values",
    download: "downloads",
    boolean_index: "waits for a tensor's values",
    list_index: "uploads",
    new_tensor: "uploads",
    one_element: "uploads",
    rebound: "makes a new tensor for the next call",
    swapped: "uses another tensor in each call",
    counter: "uses a Python value",
    branch: "in only some calls",
    numpy_number: "uses a Python value",
    numpy_array: "uploads",
    number_on_the_cpu: "uses a Python value",
    state_on_the_cpu: "changes a tensor on the CPU",
    draw_on_the_cpu: "draws random numbers on the CPU",
}


def with_fault(fault):
    def make():
        s = SimpleNamespace(calls=0, rng=np.random.default_rng(0), on_the_cpu=torch.zeros(2))
        s.x, s.y = torch.ones(3, device=cuda.DEVICE), torch.ones(3, device=cuda.DEVICE)
        noise = torch.zeros(3, device=cuda.DEVICE)

        def work():
            s.calls += 1
            noise.add_(torch.rand_like(noise))
            fault(s)

        return work, lambda: [s.x, s.on_the_cpu, noise]

    return make


def last_line_of(function):
    lines, first = inspect.getsourcelines(function)
    return f"{__file__}:{first + len(lines) - 1}"


def check_falls_back(make, caplog, cause):
    seen, graph = play(make)
    assert not graph.is_captured and cause in graph.why_not_captured
    assert caplog.messages == [f"No CUDA graph is used for a step, so it is slower: {graph.why_not_captured}."]
    assert seen == play(make, has_graph=False)[0]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_by_its_line_before_any_capture(fault, card, caplog, monkeypatch):
    monkeypatch.setattr(card, "CUDAGraph", None)
    check_falls_back(with_fault(fault), caplog, f"{last_line_of(fault)} {FAULTS[fault]}")


@pytest.mark.parametrize("fault", [item, branch_on_a_tensor, download, list_index, rebound])
def test_also_in_inference_mode(fault, caplog):
    check_falls_back(with_fault(torch.inference_mode()(fault)), caplog, f"{last_line_of(fault)} {FAULTS[fault]}")


def test_a_module_that_counts_its_calls_takes_its_late_branch(caplog):
    class Late(nn.Module):
        calls = 0

        def forward(self, x):
            self.calls += 1
            return x + 1 if self.calls < CALLS - 1 else x * 2

    def make():
        module, x = nn.Sequential(Late()), torch.ones(3, device=cuda.DEVICE)
        return lambda: x.copy_(module(x)), lambda: [x]

    check_falls_back(make, caplog, f"{last_line_of(Late)} changes self.calls")


def test_a_capture_that_cuda_refuses_leaves_the_card_usable(card, caplog):
    def hidden_wait(s):
        s.x.add_(1)
        card.current_stream().synchronize()

    check_falls_back(with_fault(hidden_wait), caplog, "its capture failed at or after")
    card.empty_cache()
    assert play(game)[1].is_captured and gc.isenabled()


def test_a_replay_that_differs_is_not_used(card, caplog, monkeypatch):
    states = []

    def sound(s):
        states.append(s)
        s.x.add_(1)

    kind = type(card.CUDAGraph())
    replay = kind.replay
    monkeypatch.setattr(kind, "replay", lambda self: (replay(self), states[-1].x[1:2].mul_(1 + 2**-23)))
    check_falls_back(with_fault(sound), caplog, f"other results than the plain code at {last_line_of(sound)}")


def test_work_that_never_repeats_is_told_from_a_wrong_graph():
    hidden = torch.zeros(3, device=cuda.DEVICE)

    def unrepeatable(s):
        with torch.utils._python_dispatch._disable_current_modes():
            hidden.add_(1)
        s.x.add_(hidden)

    _, graph = play(with_fault(unrepeatable))
    assert f"even without one, {last_line_of(unrepeatable)} gives other bits" in graph.why_not_captured


def test_full_memory_in_a_capture_costs_only_the_graph(card, caplog):
    def greedy(s):
        s.x.add_(1)
        if card.is_current_stream_capturing():
            raise torch.OutOfMemoryError("CUDA out of memory.")

    check_falls_back(with_fault(greedy), caplog, "too little free memory")


def test_full_memory_in_the_proof_costs_only_the_graph(stand_in, caplog):
    def make():
        stand_in.largest_allocation = None
        large = torch.zeros(1000, device=cuda.DEVICE)
        stand_in.largest_allocation = 100
        return lambda: large.add_(1), lambda: [large]

    check_falls_back(make, caplog, "too little free memory")


def test_another_thread_may_use_the_card_during_a_capture(card):
    ones = torch.ones(1000, device=cuda.DEVICE)
    sums = []

    def beside_a_save(s):
        s.x.add_(1)
        thread = threading.Thread(target=lambda: sums.append((ones * 2).cpu().sum().item()))
        thread.start()
        thread.join()

    assert play(with_fault(beside_a_save))[1].is_captured
    assert sums == [2000] * 4  # three passes and the capture


def test_a_proof_leaves_the_draws_of_another_thread_alone():
    draws = []
    x = torch.zeros(3, device=cuda.DEVICE)

    def draw():
        draws.append(torch.rand(1, device=cuda.DEVICE).item())

    def work():
        x.add_(1)
        if not cuda.module().is_current_stream_capturing():
            thread = threading.Thread(target=draw)
            thread.start()
            thread.join()

    graph = Graph(work, "a batch", cuda.DEVICE)
    for _ in range(3):
        graph()
    draw()
    assert graph.is_captured and len(set(draws)) == 4


def test_a_dropped_graph_frees_its_memory_and_leaves_the_others_whole(card):
    def captured():
        product = torch.eye(512, device=cuda.DEVICE)
        graph = Graph(lambda: product.copy_(product @ product), "a step", cuda.DEVICE)
        for _ in range(3):
            graph()
        assert graph.is_captured
        return graph, product

    kept, product = captured()
    reserved = []
    for _ in range(4):
        dropped = weakref.ref(captured()[0]._graph)
        assert dropped() is None
        reserved.append(card.memory_reserved())
    assert reserved[-1] <= reserved[1]
    kept()
    assert torch.equal(product.cpu(), torch.eye(512))


def test_the_stand_ins_capture_runs_nothing_and_fixes_values_and_addresses(stand_in):
    s = SimpleNamespace(x=torch.ones(2, device=cuda.DEVICE), step=1)
    first = s.x
    graph = stand_in.CUDAGraph()
    with stand_in.stream(stand_in.Stream()):
        graph.capture_begin()
        s.x.add_(s.step)
        s.x = s.x * 10
        graph.capture_end()
    assert first.tolist() == [1, 1] and s.x.cpu().isnan().all()
    s.step = 5
    graph.replay()
    graph.replay()
    assert (first.tolist(), s.x.tolist()) == ([3, 3], [30, 30])

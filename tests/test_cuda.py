"""The tensor work of the plugin and the embedded engine on a GPU. Skipped where there is none."""

import numpy as np
import pytest
import torch
from credence_tap import capture
from credence_tap.batch import Group, Member, Selection
from credence_tap.step import Source, Step
from transformers import AutoModelForCausalLM

from credence.engines.base import Tap
from credence.engines.embedded.attention import Span
from credence.engines.embedded.network import Network
from tiny_models import FAMILIES, tiny_weights

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@torch.inference_mode()
def test_a_replayed_graph_of_a_compiled_block_gives_fresh_rows_and_the_same_output():
    def block():
        torch.manual_seed(0)
        layers = [torch.nn.Linear(256, 256), torch.nn.RMSNorm(256), torch.nn.Linear(256, 1000)]
        return torch.nn.Sequential(*layers).to("cuda", torch.bfloat16)

    plain, tapped = block(), block()
    buffer, inputs = (torch.zeros(rows, 256, device="cuda", dtype=torch.bfloat16) for rows in (32, 4))
    capture.attach(tapped[1], buffer)
    compiled, graph = torch.compile(tapped, fullgraph=True), torch.cuda.CUDAGraph()
    compiled(inputs)
    with torch.cuda.graph(graph):
        logits = compiled(inputs)
    linear = torch.randn(3, 256, device="cuda"), torch.randn(3, device="cuda")
    members = [Member("a", slice(0, 1), slice(0, 1)), Member("b", slice(1, 2), slice(1, 2))]
    selection = Selection({"p": Group([0, 2], members)}, [0, 2], [(0, 0), (2, 0)])
    for overwrites in (False, True):
        inputs.normal_()
        graph.replay()
        positions, chosen = torch.arange(4, device="cuda"), logits.argmax(1, keepdim=True)
        torch.cuda.set_sync_debug_mode("error")  # a wait for the device here would stall vLLM's pipeline
        try:
            step = Step(selection, {"p": Source(buffer, linear)}, positions, logits, overwrites)
            step.sampled(logits, chosen)
        finally:
            torch.cuda.set_sync_debug_mode("default")
        found = step.collect()["b"]
        expected = torch.nn.functional.linear(plain[:2](inputs)[2].float(), *linear).cpu().numpy()
        assert np.frombuffer(found[2], "<f4") == pytest.approx(expected, abs=0.2)
        assert found[3] == pytest.approx([logits[2].float().log_softmax(0).max().item()], abs=1e-4)
        assert torch.equal(logits, torch.compile(plain, fullgraph=True)(inputs))


@pytest.mark.parametrize("family", FAMILIES)
@torch.inference_mode()
def test_the_embedded_network_gives_the_logits_and_rows_of_transformers_on_a_cpu(family, tmp_path):
    name, tokens = tiny_weights(family, tmp_path), list(range(300, 340))
    reference, states = AutoModelForCausalLM.from_pretrained(name, attn_implementation="eager"), []
    reference.get_decoder().layers[1].input_layernorm.register_forward_hook(lambda *a: states.append(a[2][0]))
    logits = reference(torch.tensor([tokens])).logits[0]
    network, weight = Network(name, 128), np.random.default_rng(0).normal(size=(3, 64)).astype("<f4")
    tap = Tap(network.open_tap(1), weight, np.zeros(3, "<f4"))
    first, second = list(range(40)), list(range(64, 104))
    network.forward([Span(tokens[:39], first[:39]), Span(tokens[:20], second[:20])])
    network.forward([Span(tokens[39:], first), Span(tokens[20:], second)])
    assert network.device.type == "cuda"
    for slots in (first, second):
        assert torch.allclose(network.logits(slots), logits, atol=0.01)
        rows = np.frombuffer(network.rows(slots, tap), "<f4").reshape(40, 3)
        assert rows == pytest.approx(states[0].numpy() @ weight.T, abs=0.02)

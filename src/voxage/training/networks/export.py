"""The two encoders as ONNX graphs. Both give the head's evidence, then the voice."""

from voxage.features.encoders import WIDTH
from voxage.training.networks.graph import Graph
from voxage.training.networks.head import Head
from voxage.training.networks.student import to_array, weights_of
from voxage.training.networks.targets import Projection
from voxage.training.networks.wav2vec2_graph import add_wav2vec2


def export_teacher(head: Head, projection: Projection) -> bytes:
    """wav2vec2 without its weights, followed by our head and projection with theirs."""
    graph = Graph()
    frames = add_wav2vec2(graph)
    standard = graph("Div", graph("Sub", frames, to_array(head.centre)), to_array(head.spread))
    hidden = graph("Relu", graph("Gemm", standard, *weights_of(head.hidden), transB=1))
    evidence = graph("Gemm", hidden, *weights_of(head.output), transB=1)
    voice = graph("Gemm", frames, projection.voice, -projection.centre @ projection.voice)
    return graph.serialise(
        {"samples": ["n_samples"]}, graph("Concat", evidence, voice, axis=1), WIDTH
    )

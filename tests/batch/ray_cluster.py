import tempfile
from contextlib import contextmanager

import pytest


@contextmanager
def two_nodes():
    """Two nodes on loopback, with one processor each."""
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as folder:
        patch.setenv("HOME", folder)  # where Ray keeps the cluster's token
        patch.setenv("RAY_TMPDIR", folder)
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # keeps every address on loopback
        import ray
        from ray.cluster_utils import Cluster

        # This server asks cloud metadata addresses where it runs, even with usage reports off.
        patch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)

        node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 10**8}
        started = Cluster(True, head_node_args=node | {"include_dashboard": False})
        try:
            started.add_node(**node)
            yield started
        finally:
            ray.shutdown()
            started.shutdown()

"""`python ray_node.py OPTIONS`: one Ray node, started as Ray's own `Cluster.add_node` does. OPTIONS are JSON.

`ray start` will not do. It adds no node to a head that stays on loopback. And with usage reports off, its head's API
server still tells Ray's makers so, and asks three clouds' metadata services where it is running.
"""

import json
import signal
import sys
from unittest.mock import patch

from ray._private.node import Node
from ray._private.parameter import RayParams

options = json.loads(sys.argv[1])
with patch.object(Node, "start_api_server"):
    node = Node(RayParams(**options), head="gcs_address" not in options)
print("Started.", flush=True)
signal.pause()

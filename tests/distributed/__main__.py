import os
import sys

import torch
import torch.distributed as dist

from tests.distributed import collectives, faults, parallel

torch.accelerator.set_device_index(int(os.environ["LOCAL_RANK"]))
dist.init_process_group()
for name in sys.argv[1:]:
    module, function = name.split(".")
    getattr({"collectives": collectives, "faults": faults, "parallel": parallel}[module], function)(
        dist.get_rank(), dist.get_world_size()
    )
    dist.barrier()
    # One write, so that the ranks' lines do not mix.
    os.write(1, f"{name} passed\n".encode())
dist.destroy_process_group()

from .annealer import anneal as anneal
from .credentials import has_token as has_token
from .hybrid import Hybrid as Hybrid
from .noisy import NoisySampler as NoisySampler
from .problem import Problem as Problem
from .problem import encode as encode
from .qpu import QPU as QPU
from .svc import AnnealingSVC as AnnealingSVC

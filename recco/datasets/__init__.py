"""Rating data: public sets, and simulators whose truth is known."""

from recco.datasets.loading import Dataset, load
from recco.datasets.service import ServiceSimulation, simulate_service
from recco.datasets.simulation import Simulation, simulate

__all__ = ["Dataset", "ServiceSimulation", "Simulation", "load", "simulate", "simulate_service"]

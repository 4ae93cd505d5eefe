from nosmooth.systems import System


class VanDerPol(System):
    """Van der Pol's oscillator, ``x'' = μ (1 − x²) x' − x``, which settles on a limit cycle."""

    dimension = 2
    dt = 0.1

    def __init__(self, *, mu=2.0):
        self.mu = mu

    def equations(self, state):
        x, velocity = state
        return velocity, self.mu * (1 - x**2) * velocity - x

from nosmooth.systems import PDE


class Nikolaevskiy(PDE):
    """``u_t = −∂²ₓ [r − (1 + ∂²ₓ)²] u − u uₓ``: stiff, and chaotic on a long domain."""

    shape = (128,)
    domain_extent = 75.0
    dt = 0.5
    burn_in = 100.0

    def __init__(self, *, r=0.25):
        self.r = r

    def linear_part(self, k):
        return k**2 * (self.r - (1 - k**2) ** 2)

    def nonlinear_part(self, u):
        return self.derivative(-0.5 * u**2)

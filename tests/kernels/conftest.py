import pytest

from gateway.engines.llamacpp.kernels.binding import install


@pytest.fixture(scope="session")
def kernels():
    installed = install()
    assert not isinstance(installed, str), installed
    return installed


@pytest.fixture(scope="session")
def product_sets(kernels):
    if not (found := [isa for isa in kernels.instruction_sets if isa.has_products]):
        pytest.skip("this CPU has no kernels for products")
    return found

from .report import (
    BENCHMARK_REPORT as BENCHMARK_REPORT,
    Benchmark as Benchmark,
    write_benchmark as write_benchmark,
)
from .running import benchmark as benchmark

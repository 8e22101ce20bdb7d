"""Every threshold of the findings. A false alarm costs more than a miss, so each is set high.

A share is a fraction of the launch's execution time.
"""

# Below this, the log's own clock and printing are a large part of what was measured.
STAKE_MS = 0.1

# Nearly every network has some small op with no tuned kernel.
REFERENCE_SHARE = 0.10

# Eager PyTorch, which is as good as most users get, spends 7-18% of ResNet-18 in reorders.
REORDER_SHARE = 0.30
# A reorder recurs if it runs more than this often for each call of the kernels that it feeds.
REORDERS_PER_USE = 0.5
# A kernel under this share may be part of loading, so its call count says nothing of the steps.
STEP_KERNEL_SHARE = 0.01

# In a single pass: how many layers have their weights reordered, each at what part of its own time.
ONE_PASS_LAYERS = 2
ONE_PASS_FACTOR = 0.5

GEMM_CONVOLUTION_SHARE = 0.25

THREADS_SHARE = 0.25
# What one modest core does in a millisecond: 20 GFLOP/s, 5 GB/s.
CORE_FLOPS_PER_MS = 20e6
CORE_BYTES_PER_MS = 5e6
SMALL_WORK_MS = 1.0
# Waking a healthy thread pool takes tens of microseconds. Each row is a number of threads, and from
# there on, how many times slower than one core and how many ms a stalled call is. On fewer threads
# a kernel that is merely inefficient is the likelier cause. The last row is for an unknown number.
STALLED = ((32, 10, 0.5), (8, 50, 0.5), (0, 200, 1.0))
# One thread is often deliberate, so only calls that more cores would surely speed up count.
# Each pair is the operations and the milliseconds of a call: a long one needs less work.
HEAVY_CALLS = ((1e9, 10.0), (1e8, 25.0))
HEAVY_SHARE = 0.5

ISA_SHARE = 0.25
EMULATED_SHARE = 0.10

# Creating each kernel once is normal: it counts only when it is long and rivals execution, or is
# shorter and dwarfs it. Each pair is milliseconds and a share.
ONE_OFF_CREATION = ((25.0, 0.75), (10.0, 5.0))
REPEATED_CREATION_MS = 1.0
REPEATED_CREATION_SHARE = 0.25

# A feature pyramid or a U-Net applies layers of one form at up to seven resolutions.
CHURN_SIZES = 8
# Fewer are enough if they lie too close for that: each level of a pyramid doubles the work.
CHURN_CLOSE_SIZES = 6
CHURN_CLOSE_STEP = 1.4
# Sizes that hardly recur will go on costing; sizes that do recur matter only if they cost much.
CHURN_CALLS_PER_SIZE = 4
CHURN_SHARE = 0.02
RECURRING_CHURN_SHARE = 0.20

COLD_FACTOR = 5
# Over the slowest later call too, or the first call is only one spike among others.
COLD_FACTOR_OVER_WORST = 2
COLD_EXCESS_MS = 0.5
COLD_SHARE = 0.15

UNSTABLE_CALLS = 7
UNSTABLE_FACTOR = 5
UNSTABLE_MEAN_FACTOR = 2
# One interrupt or page fault multiplies the time of a microsecond kernel.
UNSTABLE_EXCESS_MS = 1.0
# An effective number: two calls are enough if one is at most about twice as slow as the other.
UNSTABLE_SLOW_CALLS = 1.8
UNSTABLE_SHARE = 0.25

# Python takes a fifth of MiniLM's step at 8 tokens, and no layer has more than a few percent.
PYTHON_SHARE = 0.35
# In a plain trace, what it costs to trace passes for Python too.
TRACED_PYTHON_SHARE = 0.60
PYTHON_LAYER_SHARE = 0.20
# An op this short is all dispatch: a view takes 1 to 3 microseconds.
TINY_OP_MS = 0.005
# So is one on this few numbers, unless it is so slow that it must make a larger result or wait.
TINY_OP_ELEMENTS = 256
SLOWEST_TINY_OP_MS = 0.1
# Calling an op takes Python a few microseconds. Far more is work of its own.
PYTHON_MS_PER_OP = 0.03

OUTSIDE_SHARE = 0.30
FLOAT64_SHARE = 0.10
# A transformer's own transposes and concatenations take up to a tenth of its step.
COPY_SHARE = 0.20
# Where every parallel op costs a time slice, they take their share of the calls instead.
STARVED_COPY_SHARE = 0.50
WEIGHT_CONVERSION_SHARE = 0.10
# The first new size makes PyTorch compile once more, for any size. That is as designed.
RECOMPILATIONS = 2

STARVED_SHARE = 0.25
# A step of a few time slices tends to lose its core at the same point each time.
SHORT_STEP_CPU_MS = 10
# Without the run queue's figures: how much longer ops take than the CPU time of all threads.
STARVED_FACTOR = 2
TWO_RUNTIMES_STARVED_SHARE = 0.10

# Cold caches and fresh pages make one layer up to about four times as slow as its twin.
DENORMAL_FACTOR = 6
DENORMAL_EXCESS_MS = 0.1
DENORMAL_CALLS = 3
DENORMAL_SHARE = 0.15
# Among kernels that are bound by arithmetic, sizes alone don't make one this much slower.
DENORMAL_RATE_FACTOR = 15
ARITHMETIC_FLOPS = 5e7
ARITHMETIC_FLOPS_PER_BYTE = 20

MKL_PATH_SHARE = 0.25
# Smaller products are bound by memory or by the call, whatever the instructions.
MKL_PATH_FLOPS = 1e7

# Of a sampled run. With fewer samples, a share can be off by ten points.
SAMPLES = 100
# A healthy pool spins between ops, for a fifth of the CPU time or so.
WAITING_SHARE = 0.40
SECOND_RUNTIME_SHARE = 0.02

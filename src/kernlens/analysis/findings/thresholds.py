"""Every threshold of the findings. A false alarm costs more than a miss, so each is set high.

A share is a fraction of the launch's execution time.
"""

# Below this, the log's own clock and printing are a large part of what was measured.
STAKE_MS = 0.1

# Nearly every network has some small op with no tuned kernel.
REFERENCE_SHARE = 0.10

# Eager PyTorch, which is as good as most users get, spends 7-18% of ResNet-18 in reorders.
REORDER_SHARE = 0.25
# A reorder recurs if it runs more than this often for each call of the kernels that it feeds.
REORDERS_PER_USE = 0.5
# A kernel under this share may be part of loading, so its call count says nothing of the steps.
STEP_KERNEL_SHARE = 0.01

THREADS_SHARE = 0.25
MANY_THREADS = 8
# What one modest core does in a millisecond: 20 GFLOP/s, 5 GB/s.
CORE_FLOPS_PER_MS = 20e6
CORE_BYTES_PER_MS = 5e6
SMALL_WORK_MS = 1.0
# Waking a healthy thread pool takes tens of microseconds.
STALLED_CALL_MS = 0.5
STALLED_FACTOR = 10
# One thread is often deliberate, so only calls that more cores would surely speed up count.
HEAVY_FLOPS = 1e9
HEAVY_CALL_MS = 10.0
HEAVY_SHARE = 0.5

ISA_SHARE = 0.25
EMULATED_SHARE = 0.10

# Creating each kernel once is normal: it counts only when it is long and outweighs execution.
ONE_OFF_CREATION_MS = 25.0
ONE_OFF_CREATION_SHARE = 1.0
REPEATED_CREATION_MS = 1.0
REPEATED_CREATION_SHARE = 0.25

# A feature pyramid or a U-Net applies layers of one form at up to seven resolutions.
CHURN_SIZES = 8
# Sizes that hardly recur will go on costing; sizes that do recur matter only if they cost much.
CHURN_CALLS_PER_SIZE = 4
CHURN_SHARE = 0.02
RECURRING_CHURN_SHARE = 0.20

COLD_FACTOR = 5
# Over the slowest later call too, or the first call is only one spike among others.
COLD_FACTOR_OVER_WORST = 2
COLD_EXCESS_MS = 1.0
COLD_SHARE = 0.15

UNSTABLE_CALLS = 8
UNSTABLE_FACTOR = 5
UNSTABLE_MEAN_FACTOR = 2
# One interrupt or page fault multiplies the time of a microsecond kernel.
UNSTABLE_EXCESS_MS = 1.0
# An effective number: two calls are enough if one is at most about twice as slow as the other.
UNSTABLE_SLOW_CALLS = 1.8
UNSTABLE_SHARE = 0.25

"""Every constant of the scheduling policy, with its reason. `T` is the budget for fits."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Speeds:
    """How fast a fit trains with some CPUs or a share of a GPU, as a multiple of one core."""

    # Two cores train a DANet 1.64 times as fast as one.
    thread_exponent: float = 0.7
    # That of a whole GPU on a small table. It is assumed to grow in proportion between these
    # numbers of rows, which get larger batches and nets. Fits that share it take turns.
    gpu_speedup: float = 16.0
    gpu_rows: tuple[int, int] = (100_000, 400_000)

    def of(self, gpus: float, cpus: int, rows: int) -> float:
        if not gpus:
            return float(cpus**self.thread_exponent)
        fewest, most = self.gpu_rows
        return gpus * self.gpu_speedup * min(max(rows, fewest), most) / fewest


@dataclass(frozen=True)
class CostPrior:
    """What is assumed of a fit's cost until the run's own fits have been measured."""

    # It counts as this many measurements.
    weight: float = 0.25
    # The cells that are learned well, and that are encoded, in a second on one core.
    learned_cells_per_second: float = 250_000
    encoded_cells_per_second: float = 8_000_000
    # A row's fixed cost, in cells.
    row_overhead_cells: float = 15
    speeds: Speeds = field(default_factory=Speeds)
    # What any fit costs, whatever its rows. A measurement that is below these says little.
    start_seconds: float = 2.0
    base_bytes: int = 2**30
    # Trees that the clock stopped would have taken at most this many times as long.
    cut_tree_factor: float = 2.0


@dataclass(frozen=True)
class PolicyConfig:
    cost: CostPrior = field(default_factory=CostPrior)

    # Gains. The unit is the ensemble's weight: a member of weight w gains w / 2 by a second fold.

    # A further trial seldom wins, so it only fills slots that no follow-up fit is ready for.
    trial_gain: float = 1e-6
    # That of a family which can neither ship nor teach gains this share of it.
    unused_trial_share: float = 1e-3
    # The first trial of a family with a lower time weight than this may wait for follow-up fits.
    # Its gain puts it between those and further trials.
    minor_time_weight: float = 0.6
    minor_trial_gain: float = 1e-3
    # A portfolio entry may become a member: it gains this plus share * its family's weight.
    portfolio_gain: float = 0.01
    portfolio_share: float = 0.25
    # Added to every model's weight where the holdout is too small to rule any model out.
    unreliable_holdout_gain: float = 0.25
    # A model that only teaches helps through the student alone, so its folds gain this share.
    teacher_gain_share: float = 0.5
    # All the rows cut the error far more than another fold does: gain = this * family's weight.
    # The nth that runs beside the delivered DANet's gains that over n * n.
    full_fit_gain: float = 100
    # Low until its latest start, because the later a student starts, the better its teachers.
    early_student_gain: float = 0.01
    # The nth further student of a round gains this / n.
    student_gain: float = 0.03
    # Labelling for as long as the fit that will use the rows gains this, and less in proportion.
    labels_gain: float = 0.1
    # A promotion gains this * its family's time weight, which puts it just above further trials.
    promotion_gain: float = 1e-4

    # Time weights: prior * the family's own time weight + share * its weight in the ensemble.
    # The prior keeps some time for a family that has not helped yet.
    time_weight_prior: float = 0.25
    time_weight_share: float = 3.0

    # When follow-up fits are ready.

    # The search keeps this share of T, so that there is something worth bagging.
    min_search_share: float = 0.25
    # They start once they would fill this share of the time left, since estimates run low.
    follow_up_margin: float = 0.8
    # A fit that starts with less than this share of its expected seconds is usually discarded.
    min_fold_time: float = 0.7
    min_refit_time: float = 0.8
    # The same for a trial, as a share of its family's quickest fit. ASHA's first rung is less.
    min_trial_time: float = 0.25
    # No fit starts with less time left, and each gets twice this. Start-up would take it all.
    min_seconds: float = 1.0
    # A refit on fewer new rows than this share gains too little, unless they are the latest.
    min_refit_rows: float = 0.1
    # With no budget to bound them, this many configurations are bagged or refitted.
    bags_without_budget: int = 4

    # Time limits.

    # Trial timeout = min(share * T, factor * sqrt(slots * T)): a longer run should have both
    # more trials and longer ones.
    trial_timeout_share: float = 0.3
    trial_timeout_factor: float = 1.2
    # The driver takes about this long to start a fit. With n fits running, ASHA stops no trial
    # before n times this, since its slot would only wait for the driver. A family's share of the
    # time counts each of its fits as at least that long.
    start_seconds: float = 0.1
    # A trial that would take this share of the time left gets all of it. The rest is too short.
    last_trial_share: float = 0.8
    # A fit plans to end this share of the time left before the run does, or these seconds if less.
    # Otherwise a longer estimate for the last export would kill a refit just before its only model.
    deadline_margin: float = 0.02
    max_deadline_margin: float = 30.0
    # That estimate hardly moves in the last seconds, so they do not count.
    steady_end_seconds: float = 60.0
    # Portfolios list their cheap entries first: each is expected to take this times the last.
    portfolio_cost_growth: float = 1.5
    # A fold may take this times its parent's seconds, since boosters stop at different rounds.
    # If the clock stopped the parent, the fold gets about the same time, and so is its like.
    fold_slack: float = 2.0
    cut_fold_slack: float = 1.1
    # A full fit may take this times its expected seconds, and its plan grows to use them. That of
    # trees, which are cut off where a net's schedule shrinks, grows at most 2 times.
    full_fit_slack: float = 4.0
    max_tree_scale: float = 2.0
    # Where a refit will follow the last full fit, it gets this times that fit's seconds.
    refit_share: float = 1.5
    # A model whose best step came after this share of its work was still improving when the clock
    # stopped it. Its refit is planned up to so many times as long.
    still_improving: float = 0.85
    max_refit_scale: float = 4.0

    # Students.

    # All their rounds take this share of T, and may run over by this factor if there is time.
    student_share: float = 0.55
    student_slack: float = 1.2
    # The one student of a search that has ended by its count takes at most so many direct fits.
    student_cost_factor: float = 40
    # The shares of that time for rounds 0, 1 and 2. Round 2 has time for this many in a row.
    round_shares: tuple[float, float, float] = (0.6, 0.26, 0.14)
    search_round_waves: float = 2
    # A round is left out if its students would be shorter than so many direct fits. Round 2's also
    # need these seconds, or their start-up would decide their ranks.
    min_student_cost_factor: float = 1.2
    min_ranked_time: float = 8.0
    # A student with less than this share of its round's time could not be compared with the others.
    min_student_time: float = 0.7
    # A table that is searched on a sample gets students only if they have time for so many fits of
    # all its rows. Until then a net has not learned what the real rows hold.
    min_full_fits_for_students: float = 3
    # A student plans this many times the epochs that its time should allow, so that the clock ends
    # it. The cost model knows nothing of a small table's longer epochs, which only add to that.
    student_scale: float = 4
    # This share of a round, or of a family's trials, is promoted.
    promoted_share: float = 1 / 3
    # A promoted net is also tried with this many times the weights.
    promoted_size: float = 2.0
    # The best of many validation scores is partly luck, and longer distillation is usually better.
    # So a student's error is ranked as lower by these shares, by round, over sqrt(validation rows).
    # The greatest is about the noise of one score, and twice that of a difference between two nets.
    student_discounts: tuple[float, float, float] = (1.0, 0.75, 0.4)
    min_discount_rows: int = 100
    # A refit has its parent's score, but has learned from more rows, or from the latest ones.
    refit_discount: float = 0.03
    latest_rows_discount: float = 0.5
    # A student's bundle stays below this.
    max_bytes: float = 5e6
    # The time for labelling, as a share of the longest fit that will use the rows, and the share of
    # the students' time that one labelling fit takes.
    labelling_share: float = 0.5
    labels_length: float = 0.03
    # Loading the teachers would take too much of a shorter one.
    min_labels_seconds: float = 4.0
    # So many students may start at once and fill the pool. The rest wait for their rows.
    students_before_pool: int = 4
    # With more slots than that, labelling begins this share of the students' time before them.
    labels_lead: float = 0.35
    # The pools' share of the smallest node's memory. Ray's object store has 30% of it.
    pool_memory_share: float = 0.1
    unknown_node_bytes: int = 8 * 2**30

    # Teachers. Slow ones label few rows, and the student then overfits the real ones.

    # Together they may take this many times as long for a row as the student's family does.
    max_teacher_slowdown: float = 10
    # This much weight and this many members always stay. A lone one may be the student's like.
    min_teacher_weight: float = 2 / 3
    min_teachers: int = 2

    # Samples of large tables.

    # A trial on a sample only ranks configurations, so it has 1/3 of the usual rows and time.
    sample_reduction: float = 3
    # Below this T, full fits seldom follow, so trials on a sample keep their whole timeout.
    brief_budget: float = 25
    # Smaller samples rank configurations by noise.
    min_sample_rows: int = 20_000
    min_sample_class_rows: int = 200
    # A sample, and the full fit after it, pay off only if they change the rows by this factor.
    min_row_ratio: float = 2
    # A full fit may spend this share of its time on encoding. It takes fewer rows if its plan
    # would have to shrink by more than this factor.
    encoding_share: float = 0.3
    max_plan_shrink: float = 4.0
    # The same for trees, of which more rows need more.
    max_tree_shrink: float = 1.0
    # A promotion during the search takes at most this share of T.
    promotion_share: float = 0.1
    # Other configurations may join the delivered full fit until it has used this share of its time.
    rival_start_share: float = 0.3
    # If students follow, at most so many run at once. A further teacher would only slow labelling.
    teaching_full_fits: int = 3
    # A fit is repeated on the same rows only for this many times as long. That has paid if it
    # lowers the error by this share, which is a few times the noise.
    min_length_ratio: float = 1.5
    min_length_gain: float = 0.03
    # A net that has time for this many times its family's usual epochs is widened too.
    min_scale_to_widen: float = 2.0

    # Failures.

    # A family with this many failed trials and no model is broken.
    max_failures: int = 5
    # A refusal costs only a draw, so the search ends only when nothing seems to fit in memory.
    max_refusals: int = 50
    # A fit that loses this many workers without getting further is itself the cause.
    max_worker_losses: int = 4
    # How often a long fit sends its model and a checkpoint: about what a crash can cost it.
    checkpoint_seconds: float = 20.0

    # Placement.

    # Ray reuses an actor only for an identical request, so there are few sizes.
    gpu_shares: tuple[float, ...] = (0.25, 0.5, 1.0)
    # A family's share holds this times its portfolio's need, since TPE tries larger nets. A fit
    # that needs more all the same, with the second factor to spare, gets a larger share.
    gpu_headroom: float = 4
    fit_gpu_headroom: float = 1.5
    # The delivered DANet gets a whole GPU if it has this long. It waits for a new worker to start.
    min_whole_gpu_seconds: float = 20.0
    # The fits on that GPU are stopped, but for students that have used this share of their time.
    spared_share: float = 0.7
    # No other fit starts until it has, or for so long: another job may hold the GPU.
    claim_seconds: float = 45.0
    # Assumed of a GPU that is not up yet: a T4, the smallest that clouds commonly offer.
    unknown_gpu_bytes: int = 15 * 2**30
    # Threads pay from this many cells. A node still runs 4 fits, and 8 threads scale no further.
    min_cells_for_threads: int = 1_000_000
    fits_per_node: int = 4
    max_threads: int = 8
    # This many fits of a size may wait, which is what makes an autoscaler add nodes.
    autoscaler_backlog: int = 4

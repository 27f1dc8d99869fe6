"""The report's guidance on interpreting each method's indices."""

_NOISE_FLOOR_TIP = (
    "The noise floor is what an unrelated column would score: trust only what clears it."
)

METHOD_TIPS: dict[str, tuple[str, ...]] = {
    "reliance": (
        "Reliance is the share of the output's variance that changing one input causes. An input "
        "that the model never reads scores 0, however much it reveals about the others.",
        "The shares need not add up to 1. Correlated inputs that push the same way add up to less, "
        "and those that offset each other to more.",
        "The negligible inputs were also changed all at once, so they can be fixed together.",
    ),
    "sobol": (
        "S1 is the share of the output's variance that would go if that input were fixed.",
        "ST adds the input's interactions. An input whose ST is near 0 can be fixed at any value.",
        "Where ST is well above S1, the input's effect depends on other inputs.",
        "A slightly negative value is sampling error around zero.",
    ),
    "emulator": (
        "S1 and ST are Sobol's indices, computed on a Gaussian process fitted to the runs.",
        "loo_score is the share of the variance that it predicts in runs that it has not seen. "
        "The lower it is, the wider the intervals.",
    ),
    "morris": (
        "mu_star is the typical change in the output, in its own units, for a move across the "
        "input's whole range. Rank by it.",
        "mu keeps the sign. If it is much smaller than mu_star, the effect changes direction.",
        "A large sigma means a curved effect or an interaction; Morris cannot say which.",
    ),
    "shapley": (
        "The effects add up to 1. Inputs that interact or move together split their joint share.",
        "An input can earn a share by standing in for another, even if the model never reads it.",
    ),
    "delta": (
        "delta runs from 0 to 1, and is how far the output's whole distribution shifts once the "
        "input is known. It sees changes in spread and tails that variance misses.",
        _NOISE_FLOOR_TIP,
    ),
    "pawn": (
        "Each input is cut into slices, and each slice's outputs are compared with all of them. "
        "The median over slices ranks the inputs.",
        "A maximum far above the median marks an input that matters in part of its range only.",
        _NOISE_FLOOR_TIP,
    ),
    "rbd_fast": (
        "S1 is the share of the variance that an input explains alone, read from any sample.",
        "It cannot see interactions. What the shares leave short of 1 is interaction or noise.",
    ),
    "efast": (
        "S1 and ST mean the same as Sobol's: the share of variance alone, and with interactions.",
        "Sharp jumps in the model spread over many frequencies, which lowers S1 and raises ST.",
    ),
    "dgsm": (
        "The bound is the most that the input's total share of the variance can be. A small "
        "bound clears an input; a large one does not convict it.",
        "nu is in the inputs' own units, so compare it only between like inputs.",
    ),
    "forest": (
        "Look at R2 first: the importances describe the forest, and are only as good as its fit.",
        "The permutation importance is how much held-out R2 falls when the input is shuffled.",
        "The impurity importance favours inputs with many distinct values.",
    ),
    "shap": (
        "A SHAP value is how far one input moves one row's output from the mean output.",
        "mean_abs is their average size, in the output's units.",
    ),
    "pearson": (
        "r runs from -1 to 1, and its sign is the direction of the trend.",
        "It sees straight lines only: a U-shaped effect scores 0.",
    ),
    "linear": (
        "SRC is the change in the output, in standard deviations, for one of the input.",
        "Trust the ranking only if R2 is high. The rest of the variance is not linear.",
    ),
    "hdmr": (
        "Each share splits into a part from the model's structure and a part from correlation.",
    ),
    "rsa": ("A high score means that the input's values differ between parts of the output.",),
    "screen": (
        "Ranges of inputs are halved wherever the effect is largest. A range that is left whole "
        "had a small effect, or was not reached within the budget.",
    ),
}

#: Replaces the tips of ``sobol`` under dependent sampling.
DEPENDENT_SOBOL_TIPS = (
    "S1 counts all that an input tells about the output, even through the inputs it moves with.",
    "ST counts only what no other input could stand in for, so it is small for redundant inputs.",
    "ST_swap is 0 for an input that the model never reads.",
)

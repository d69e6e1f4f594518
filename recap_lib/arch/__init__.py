"""The steps of notebooks 21 to 25. docs/arch.md says what each rests on.

pretrained = arch.pretrain(study)  # trains what is missing, and writes it into the run's folder
pretrained.show("curves")          # a table or figure of its section of report.html
pretrained.curves                  # ordinary objects inside
"""

from recap_lib.arch.steps.attention import caption_attention
from recap_lib.arch.steps.bags import caption_bags
from recap_lib.arch.steps.dimension import intrinsic_dimension
from recap_lib.arch.steps.pretraining import pretrain
from recap_lib.arch.steps.transfer import transfer

__all__ = ["caption_attention", "caption_bags", "intrinsic_dimension", "pretrain", "transfer"]

"""How a lung collapses: the statistical shape model, mechanics, the prior and the chest wall."""

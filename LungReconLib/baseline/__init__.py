"""The published method of Oya, Nakao and Matsuda, as we read it."""

"""Which item a user takes next, learnt from implicit feedback: who rated what, and when."""

"""The intermediate form that both front ends lower to, and the passes over it."""

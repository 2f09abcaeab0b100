"""The product's promises, in seconds."""

# From the token's last answer until nothing is served.
GATE_S = 3.5
# From then until the state is `locked`.
LOCKED_S = 5
# From the token's return until waiting calls go on.
RETURN_S = 1.5

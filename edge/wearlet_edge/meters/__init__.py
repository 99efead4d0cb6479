"""Power meters, each behind one protocol. Nothing here estimates: no meter, no joules."""

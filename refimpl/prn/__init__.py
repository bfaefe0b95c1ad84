"""The Partial Response Network (Lisboa, Ortega-Martorell, Cashman and Olier), section 2.2. Start at `paper.py`."""

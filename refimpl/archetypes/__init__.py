"""GH-ARCH (Barbiero, Ciravegna, Cirrincione, Squillero and Tonda), section 2. Start at `growth.py`."""

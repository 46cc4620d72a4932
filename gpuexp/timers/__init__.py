"""How long did these steps take?"""

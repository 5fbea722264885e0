"""How accurate is it?"""

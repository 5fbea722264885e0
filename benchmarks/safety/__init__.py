"""How safe is it?"""

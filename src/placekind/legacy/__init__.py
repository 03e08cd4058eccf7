"""Opens model folders of earlier formats. Only `storage` imports it.

Its parts are frozen, as are the numbers in its JSON files, so that no later tuning changes what an
old model answers. The tests hold models of each format, with their answers.
"""

"""The tree, the turn loop, the journal, jobs and spending. Knows nothing of IPython or widgets."""

"""Workers that act for themselves. tests/training/test_resume.py and test_faults.py run them too."""

"""The public classes, and the scikit-learn conventions that they share."""

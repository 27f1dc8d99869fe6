"""Local explanations (SHAP and LIME) and effect curves."""

"""Opening and saving models, in Hugging Face's formats and ELMo's."""

"""Reading English with no model: words, amounts, sentences and questions."""

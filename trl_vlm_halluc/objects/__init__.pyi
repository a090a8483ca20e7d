from .loading import VocabularySource as VocabularySource
from .loading import load_vocabulary as load_vocabulary
from .vocabulary import Mention as Mention
from .vocabulary import Vocabulary as Vocabulary

from typing import final

@final
class DigestMemo: ...

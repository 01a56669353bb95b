"""English word lists for plain text work: finding a note's subject, and telling an instruction in an imported file."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


FUNCTION_WORDS = _words(
    "a an the all any both each either every few many most much several some this these those my our your his her its "
    "their no another i we you he she it they them us me him there one someone anyone everyone somebody anybody "
    "everybody something anything everything nobody nothing none itself yourself themselves am is are was were be been "
    "being has have had do does did can could may might must shall should will would about across against along among "
    "around as at behind beside between by during for from in inside into near of on onto outside over per than "
    "through throughout to toward towards under upon via with within without above below before after until since if "
    "when whenever while once where wherever but because so that which who whom whose unless although though whereas "
    "whether except then otherwise how what why not never neither nor cannot also too additionally and or please "
    "always now currently today still already really very even ever instead rather such etc e.g i.e 's yet here "
    "anymore longer only just"
)
# First words that make a note an instruction. Those in NOUN_VERBS may just as well begin a subject.
COMMANDS = _words(
    "accept add allow always apply ask assume attach avoid bump choose cite compare configure consider create declare "
    "define delete describe disable discuss edit enable ensure explain find follow generate get give go identify "
    "ignore implement include indent inject install keep leave let look make maintain mention minimize modify never "
    "omit pick please prefer preserve prioritize propose provide put reach rebase refer regenerate remember remove "
    "rename replace rerun resolve respect reuse rewrite see send skip specify squash suggest take tell throw treat try "
    "understand use validate verify wait wrap write"
)
NOUN_VERBS = _words(
    "build cache call change check clean close comment commit copy deploy document drop export fix flag focus format "
    "group handle import limit link lint list load log mark merge mock move name open order pass pin place post prefix "
    "print publish pull push query raise read record register release report request return review run save search "
    "set ship sort split start stop store tag test update upgrade"
)
# Verbs that are seldom nouns in a note, which settles where a subject ends.
STATIVES = _words(
    "belong come contain depend expire fail go hold include keep last listen live need require return run serve stay "
    "support take use work"
)

# Other verbs that name no subject.
RELATIONS = _words(
    "support accept allow permit include contain cover offer provide expose export import emit publish handle serve "
    "depend integrate connect call consume subscribe monitor track collect need require maintain own manage review "
    "mentor lead contribute attend visit know speak like love enjoy hate dislike want sell ship translate available "
    "compatible allergic interested member responsible"
)


def without_function_words(text: str) -> str:
    return " ".join(word for word in text.split() if word.lower() not in FUNCTION_WORDS)

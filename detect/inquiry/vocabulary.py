"""The English words by which a question is matched with a note. Detection uses none of them."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


ARTICLES = _words("a an the")
QUANTIFIERS = _words("all any both each either every few many most much several some")
DETERMINERS = ARTICLES | QUANTIFIERS | _words("this these those my our your his her its their no another")
PRONOUNS = _words(
    "i we you he she it they them us me him there one someone anyone everyone somebody anybody everybody something "
    "anything everything nobody nothing none itself yourself themselves"
)
COPULAS = _words("am is are was were be been being")
MODALS = _words("can could may might must shall should will would")
AUXILIARIES = _words("am is are was were has have had do does did") | MODALS
PREPOSITIONS = _words(
    "about across against along among around as at behind beside between by during for from in inside into near of on "
    "onto outside over per than through throughout to toward towards under upon via with within without above below "
    "before after until since"
)
CONDITIONS = _words("if when whenever while once where wherever")
# Each opens a clause that is not the main one.
CONNECTIVES = CONDITIONS | _words(
    "but because so that which who whom whose unless although though whereas whether except then otherwise how what why"
)
NEGATIONS = _words("not no never none nobody nothing neither nor cannot without")
ADDITIVES = _words("also too additionally")
_FILLERS = _words(
    "and or please always now currently today still already really very even ever instead rather such etc e.g i.e "
    "'s yet here anymore longer"
)
FUNCTION_WORDS = (
    DETERMINERS | PRONOUNS | COPULAS | AUXILIARIES | PREPOSITIONS | CONNECTIVES | NEGATIONS | ADDITIVES | _FILLERS
) | _words("only just")

PLACES = _words("locally remotely internally externally globally")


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

# One subject can stand in these relations to many things, so a second thing denies nothing.
MANY_VALUED = _words(
    "support accept allow permit include contain cover offer provide expose export import emit publish handle serve "
    "depend integrate connect call consume subscribe monitor track collect need require maintain own manage review "
    "mentor lead contribute attend visit know speak like love enjoy hate dislike want sell ship translate available "
    "compatible allergic interested member responsible"
)
# One thing has one subject in these relations, so a second subject is a rival.
SINGLE_HOLDER = _words("own lead head chair manage direct found invent win")
# Roles that one holder fills, so that "is our ..." has room for one subject. A friend or a customer is one of many.
UNIQUE_ROLES = _words(
    "owner lead leader head chair manager boss director president captain ceo cto cfo capital mother father wife "
    "husband spouse primary main default only sole current favourite favorite"
)

# Words that may stand for each other. None is likely to be the name of a tool or a setting.
SYNONYMS = tuple(
    frozenset(group.split("/"))
    for group in _words(
        "need/require begin/start buy/bought/purchase allow/permit forbid/prohibit delete/remove keep/kept/retain "
        "store/save choose/pick fix/repair show/display happen/occur big/large quick/fast folder/directory "
        "repo/repository docs/documentation config/configuration app/application max/maximum min/minimum "
        "child/children/kid photo/picture"
    )
)


# Words that a question needs for its grammar or its manners, and that its answer need not repeat.
FRAMING = _words(
    "use uses used using get gets got go goes going take takes put find found see know tell show remind need needs "
    "needed ok okay fine allowed permitted possible supposed right correct proper best way kind type sort exactly "
    "actually usually normally typically current latest happen happens happened located called named set made make "
    "be done thing things info information details whats new"
)
# Words that tell how often, and words that tell when, beside amounts and dates.
FREQUENCIES = _words(
    "every each per once twice times never always often rarely hourly daily nightly weekly fortnightly monthly "
    "quarterly yearly annually continuously demand whenever when after before mondays tuesdays wednesdays thursdays "
    "fridays saturdays sundays weekdays weekends"
)
TIMES = FREQUENCIES | _words(
    "monday tuesday wednesday thursday friday saturday sunday january february march april may june july august "
    "september october november december spring summer autumn winter morning afternoon evening night noon midnight "
    "overnight weekend weekday today tomorrow yesterday tonight hour day week month quarter year fortnight sprint "
    "until while during if immediately automatically forever indefinitely startup soon ago since"
)
# Attributes whose value has a number in it.
MEASURES = _words(
    "port version size length width height weight age number count budget cost price fee salary timeout limit quota "
    "capacity duration temperature percentage threshold"
)
# Verbs that open a note on the user with its subject left out: "Prefers tea".
HABITS = _words("is has was prefers likes loves enjoys hates dislikes wants lives works uses owns speaks eats drinks")
# Words that tell how much without a number.
EXTENTS = _words("unlimited free single forever indefinitely until once twice short brief long small large few half")
# Words by which a question and its answer often name one relation. Far looser than SYNONYMS, opposites included.
RELATED = tuple(
    frozenset(group.split("/"))
    for group in _words(
        "own/owner/responsible/charge/maintain/maintainer/belong lead/leader/head/charge/manage/chair "
        "manager/boss/report/supervisor due/deadline maximum/max/limit/cap/exceed minimum/min/least/later "
        "live/based/moved/reside/home/address store/keep/kept/live/save/retain/retention/held/hold "
        "work/job/employer/employ/occupation/profession "
        "like/prefer/preference/favourite/favorite/love/enjoy/hate/dislike cost/price/fee/pay/paid/charge/expensive "
        "require/need/optional/mandatory/necessary start/begin/began/open/launch "
        "end/finish/close/expire/expiry/last/timeout choose/chose/chosen/pick/select/decide "
        "create/generate/build/built/make/made write/wrote/written/author send/sent/ship/deliver/forward "
        "buy/bought/purchase/order delete/remove/drop/purge/clear fix/repair/resolve/solve cause/reason/because "
        "run/ran/host/deploy/execute born/birthday/birth allergy/allergic customer/client contact/reach "
        "married/wife/husband/spouse/partner child/children/kid/son/daughter vacation/holiday/leave/away "
        "enable/disable/turn/activate revert/undo/rollback/roll update/upgrade/bump speak/spoke/language "
        "teach/taught/teacher db/database repo/repository docs/documentation config/configuration/setting "
        "app/application folder/directory prod/production env/environment auth/authentication ram/memory color/colour "
        "old/age url/link/http/https"
    )
)

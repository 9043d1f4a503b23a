"""What credentials look like, as the text of regular expressions. `credentials` compiles each on first use.

A repeat is bounded, or possessive, or last in its pattern, so that searching takes linear time.
"""

_PREFIXED = (
    r"hr_[\w-]{40,}",  # Our own
    # Models and their tools
    r"sk-[\w-]{20,}|sk_[0-9A-Za-z_]{32,}|(?:hf|api_org|gsk|r8|fw|csk|esecret)_[0-9A-Za-z]{24,}",
    r"(?:xai|pplx|tvly|csk|fc|llx|m0)-(?:dev-|prod-)?[0-9A-Za-z_]{30}[\w-]*",
    r"(?:lsv2_|pcsk_|jina_|tgp_v1_|nvapi-)[\w-]{30,}",
    # Code hosts and package registries
    r"gh[pousr]_\w{30,}|github_pat_\w{30,}|gl(?:pat|ptt|dt|rt|cbt|ft|imt|oas|soat|agent|ffct)-[\w-]{20,}(?:\.\w+)*",
    r"GR1348941[\w-]{20,}|(?:ATATT|ATCTT|ATBB|BBDC-)[\w=-]{28,}|(?:npm|rubygems|CLOJARS)_[0-9A-Za-z]{30,}|pypi-Ag[\w-]{30,}",
    r"dckr_(?:pat|oat)_[\w-]{20,}|oy2[a-z0-9]{43}\b|AKCp[0-9A-Za-z]{60,}|cmVmdGtu[0-9A-Za-z]{50,}",
    r"(?:sq[apu]|sgp|CCIPAT|CCIPRJ|bkua)_\w{36,}|odt_\w{32,}|cio[0-9A-Za-z]{32}\b",
    # Clouds
    r"(?:A[KS]IA|ABIA|ACCA)[0-9A-Z]{16}\b|ABSK[0-9A-Za-z+/]{100,}=*|LTAI[0-9A-Za-z]{16,20}\b",
    r"AIza[\w-]{35,}|ya29\.(?:[\w-]\.)?[\w-]{20,}|GOCSPX-[\w-]{20,}|1//0[\w-]{40,}",
    r"[\w~.-]{3}\dQ~[\w~.-]{31,34}|[0-9A-Za-z]{52}JQQJ9[0-9A-Za-z]{20,}",  # Azure
    r"do[opr]_v1_[0-9a-f]{64}|dapi[0-9a-f]{32}(?:-\d)?|HRKU-[\w-]{30,}|fo1_[\w-]{40,}|fm[12][ar]?_[\w+/=]{80,}",
    r"(?:nfp|rnd|sbp|napi|npg|vc[aikpr])_[0-9A-Za-z]{24,}|sb_secret_[\w-]{20,}|pscale_(?:tkn|pw|oauth)_[\w=.-]{31,64}\w",
    r"(?:AVNS|mdb_sa_sk)_[\w-]{16,}|tskey-[\w-]{20,}|pul-[0-9a-f]{40}|[0-9A-Za-z]{14}\.atlasv1\.[\w=-]{50,}",
    # Secret stores
    r"hv[sbr]\.[\w-]{24,}|dp\.(?:pt|st|sa|ct|scim|audit)\.[\w.-]{39,80}\w|ops_eyJ[\w+/=-]{50,}",
    r"AGE-SECRET-KEY-1[0-9A-Z]{58}|SWM(?:TKN|KEY)-1-[\w+/-]{40,}",
    # Payments and shops
    r"[asr]k_(?:live|test|prod)_\w{14,}|EZ[AT]K[0-9A-Za-z]{54}\b|EAAA[\w-]{60,}",
    r"whsec_[\w+/=]{24,}|sq0(?:atp|csp)-[\w-]{22,}|shp(?:at|ca|pa|ss)_[0-9a-fA-F]{32}",
    # Messages and mail
    r"xox[abcdeoprs](?:\.xox[bp])?-[\w%-]{10,}|xapp-\d[\w-]{10,}|(?:bot)?\d{8,10}:AA[\w-]{32,}",
    r"[MNO][\w-]{23,25}\.[\w-]{6}\.[\w-]{27,}|EAA[A-Z][0-9A-Za-z]{90,}",  # Discord, Facebook
    r"SG\.[\w-]{16,}+\.[\w-]{16,}|SK[0-9a-f]{32}\b|x(?:key|smtp)sib-[\w-]{64,}|[0-9a-f]{32}-us\d\d?\b",
    r"re_[0-9A-Za-z]{8}_[0-9A-Za-z]{24}\b|key-[0-9a-f]{32}\b|live_\d{6,12}_[0-9A-Za-z]{30,}",
    # Monitoring and work tools
    r"gl(?:sa|c)_[\w+/=]{32,}|sntry[su]_[\w+/=]{40,}|NR(?:AK|AA|II|IQ|RA)-[\w-]{25,}|dt0[a-z]\d\d\.\w{24}\.\w{64}",
    r"(?:lin_api|lin_oauth|ntn|secret)_[0-9A-Za-z]{40,}|(?:figd|phx|tfp)_[\w-]{38,}|PMAK-[\w-]{50,}|CFPAT-[\w-]{40,}",
    r"pat[0-9A-Za-z]{14}\.[0-9a-f]{64}|pat-(?:na|eu)\d-[0-9a-f-]{36}|sl\.[\w.-]{130,}",
    r"pk_\d{6,10}_[0-9A-Z]{32}\b|rdme_[0-9a-z]{70}|fio-u-[\w=-]{64}|VF\.(?:DM|WS)\.[0-9a-f]{24}\.\w{16}",
    r"eyJrIjoi[\w+/=]{50,}|[0-9a-z]{36}NRAL\b|00D[0-9A-Za-z]{12}![\w.]{80,}",  # Grafana, New Relic, Salesforce
    # JSON Web Tokens
    r"eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*",
)
# It may also follow an escape, as in a JSON string, an encoded address or coloured terminal output.
_START = r"(?:(?<![\w-])|(?<=\\[nrt])|(?<=%[23][0-9A-F])|(?<=[\[;]\dm)|(?<=[\[;]\d\dm))"
TOKEN = rf"{_START}_{{0,2}}(?P<secret>{'|'.join(_PREFIXED)})"

# Between the lines of a key that is quoted, commented out, or joined from strings in code.
_GAP = r"""(?:[\s"'>#,]|\\{1,2}[nr]|\+\s)*+"""
PRIVATE_KEY = (
    r"(?P<secret>-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
    rf"(?:{_GAP}(?:(?:Proc-Type|DEK-Info|Version|Comment):[^\n\\]{{0,80}}|[\w+/=]{{16,}}+|[\w+/=]++(?={_GAP}[-=])))++"
    rf"(?:{_GAP}-----END [A-Z0-9 ]{{0,40}}-----)?)"
)
WHOLE_PRIVATE_KEY = (
    r"(?s)(?P<secret>-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?!-----).){40,20000}+-----END [A-Z0-9 ]{0,40}-----)"
)
"""With both ends there, its lines may carry any prefix, as in a build log."""
PUTTY_KEY = r"Private-Lines: \d{1,3}\s{1,9}(?P<secret>[\w+/=]{16,}+(?:\s{1,9}[\w+/=]++(?![\w-]|:| \w))*+)"

# A port is no password, and the digest of a container image is no host.
_USER = r"""://[^\s/:"'<>]{0,200}+:(?!\d{1,5}[/?#,;)]|/)"""
_HOST = r"@(?!sha256:)(?P<host>[\w.-]++|\[[\w:]++\]|(?=[/$<{]))"
ADDRESS_PASSWORD = rf"""{_USER}(?P<secret>[^\s/"`]{{1,500}}){_HOST}"""
"""It may hold an @, so the host follows the last one."""
ADDRESS_BASE64 = rf"{_USER}(?P<secret>[\w+/=]{{8,200}}+){_HOST}"
"""A generated password that was pasted in with its slashes."""
QUERY_PASSWORD = (
    r"""://(?P<host>[\w.-]{1,200}+|\[[\w:]{1,50}+\])(?:[^\s:]|:(?!//)){0,500}?[?&;](?i:password|pwd)="""
    r"""(?P<secret>[^\s&;"'`]{1,200}+)"""
)
WEBHOOK = (
    r"(?:hooks\.slack\.com/(?:services|workflows|triggers)|discord(?:app)?\.com/api/webhooks"
    r"|office(?:365)?\.com/webhook(?:b2)?|hooks\.zapier\.com/hooks/catch)/(?P<secret>[\w/@-]{12,}+)"
)
AZURE_KEY = r"(?:AccountKey|SharedAccessKey)=(?P<secret>[\w+/]{40,}+=*)"

# The rest applies only to captured and imported text.

_QUOTE = r"""\\?["'`]"""
VALUE = (
    rf"""(?:[bru]?(?P<quote>{_QUOTE})(?=(?:(?!(?P=quote)).){{1,4000}}+(?P=quote))|{_QUOTE})?"""
    r"""(?P<secret>(?(quote)(?:(?!(?P=quote)).)++|[^\s"'`\\]{1,200}+(?:[\w+/.-]*+={0,2})))"""
)
"""In quotes, or up to a space."""

NAME_WORDS = (
    *("pass", "pw", "pswd", "psk", "secret", "token", "key", "cred", "auth", "login"),
    *("_pat", "session", "sig", "access", "private"),
)
"""A name that suggests a credential holds one of these."""
ASSIGNMENT = (
    rf"(?P<link>(?:{_QUOTE}|\*\*)?\]?(?:: ?(?:str|string|String)(?= =))?[ \t]{{0,40}}+(?::=|=>|\?=|[:：]|[!=]==?|=)"
    r"(?:\*\*(?!\*))?[ \t]{0,40}+(?:\r?\n[ \t]{1,40}+(?=[\"']))?"
    rf"|{_QUOTE}?\s{{1,40}}+value[:=] ?"  # A list of names and values, in YAML or XML
    rf"|{_QUOTE}, ?(?={_QUOTE})|\((?={_QUOTE})|>(?=[^<\s]{{1,200}}</)"  # Arguments of a call; an XML element
    r"|(?:\*\*|`)? {1,40}+\| {1,40}+(?=\S{1,200}+ {1,80}+\|)"  # A row of a table
    r"|`? (?:is|was|(?<!pass )to):? |[ \t]{1,9}+)"
    rf"(?:\*\*(?=\w))?{VALUE}"
)
"""What follows a name: the link, such as `=`, and the value."""

PASSWORD_NAME = (
    r"(?:passwor[dt]|passwd|pass_?phrase|passcode"
    r"|(?:^|_|db|sql|ssh|user|require|store|key)(?:pass|ps?wd|pw|psk))(?:_\d+)?$"
)
FOREIGN_PASSWORDS = (
    *("密码", "密碼", "口令", "パスワード", "비밀번호", "пароль", "contraseña", "mot de passe", "senha"),
    *("kennwort", "wachtwoord", "hasło", "lösenord"),
)
SECRET_NAME = (
    r"(?:secret|token|credentials?|(?:api|access|secret|private|auth|account|signing|encryption|master|license|activation|app"
    r"|client|admin|service|subscription|consumer|shared)_?key)(?:_(?:base|value|prod|production|staging|dev|\d+))?$"
)
POSSIBLE_NAME = r"(?:^|_)(?:passwords?|secrets?|token|api_?keys?|creds?|pat)(?:_|$)|\w_?key$"
VAGUE_NAME = r"(?:^|_)(?:keys?|auth|session|sessionid|sig|access|private|login)(?:_|$)"
HARMLESS_NAME = (
    r"(?:^|_)(?:public|pub|publishable|primary|foreign|cache|sort|partition|idempotency|object|host|page|next|gpg|pgp"
    r"|continuation|site|row|lock|dedup|unique|[be]os|pad|unk)_?(?:key|token)|_(?:id|ids|name|path|file|url|uri|hash|digest|type"
    r"|fingerprint|arn|sha|checksum)(?:_\d+)?$|^(?:old_?)?pwd$"
)
LATER = (
    # In code: a literal after a type, a fallback or the word "value"; an XML element; an encoded "="
    r"""(?:[^\n(,;]{0,40}?(?:, "value":|=|<-|\|\||\?\?|\bor) ?[\[{@bLu]?["'`]{1,3}+"""
    r"""|(?: \w{1,20}="[^"]{0,40}")*+>|%3[Dd]"""
    # In a sentence: "the password for staging is X", "the password is now X"
    r"|(?: (?:for|of|on|from|für|pour|de|для) [^\n.;:=]{1,50}?)?"
    r"(?: ?[:：=是为は]| (?:is|was|to|ist|est|es|é)\b:?)(?: now| still| set to)?"
    # ... also on the next line, or in a block of YAML or Markdown
    r"""(?: ?[|>]-?| &\w{1,40})?\s{0,20}+(?:```\w{0,9}\s{1,9})?["'`*]{0,3}+)"""
    r"(?P<secret>[!#-&(-;=?-_a-~]{6,200}+)"
)
"""A value that stands further from its name, and so must look more like a credential."""
TABLE = r"(?m)^(?P<header>\|.*+)\n\|[ :|-]++\r?\n(?P<rows>(?:\|.*+\n?)++)"
JOINED = r"(?i:secret|token|key|private|access)[.-](?P<secret>[0-9A-Za-z][0-9A-Za-z-]{19,200}+)(?![\w/]|\.\w)"
"""A name and its value as one word."""
NEARBY = r"[^\n]{0,60}?(?:\n[^\n]{0,30}?)?(?<![\w+/.-])(?P<secret>[\w+-][\w+/-]{19,}+={0,2})(?!\.\w)"
"""A long word shortly after a name."""
UNKNOWN_TOKEN = (
    r"(?:(?<![\w+/\\-])|(?<=\\[nrt]))[A-Za-z]{2,12}+(?:[_-][0-9a-z]{1,12}(?=[_-])){0,3}+"
    r"(?:[_-][0-9A-Za-z]{30}|(?<=_live|_test|_prod)_[0-9A-Za-z]{16})[\w-]*+"
)
"""The shape that most providers give their tokens: a short prefix, a separator and random text."""

AUTHORIZATION = (
    rf"(?i:bearer:?|authorization{_QUOTE}?\]? ?[:=,] ?{_QUOTE}?"
    rf"(?:basic|token|bot|apikey|key|ssws|ntlm|negotiate)?) {{0,8}}{_QUOTE}?"
    r"(?<![A-Za-z])(?P<secret>[\w.~+/%:|-]{11,}[\w+/]=*)"
)
_ARGUMENTS = r"\b(?:[^\n|;&]|(?<=\\)\n){0,300}?\s"
_USER_AND_PASSWORD = rf"(?:auth=|Auth|[lL]ogin|Credential)\([^,()\n]{{1,100}}, ?(?=['\"]){VALUE}"
_USER_SLASH_PASSWORD = r"(?i:login|credentials):\**+ [\w.@`-]{1,100}+ / `?(?P<secret>(?=\S{0,50}\d)[^\s`]{6,200}+)"
COMMANDS = {
    **{name: rf"\b{name}[a-z-]{{0,9}}{_ARGUMENTS}-p{VALUE}" for name in ("mysql", "mariadb")},
    "sshpass": rf"\bsshpass -p ?{VALUE}",
    " login": rf"\b(?:docker|podman|registry|az|oc) login{_ARGUMENTS}-p {VALUE}",
    "mongo": rf"\bmongo(?:sh|dump|restore|import|export)?{_ARGUMENTS}-p {VALUE}",
    "psexec": rf"\b(?i:psexec){_ARGUMENTS}-p {VALUE}",
    "-cli": rf"\b(?:redis|valkey)-cli{_ARGUMENTS}-a {VALUE}",
    "sqlcmd": rf"\bsqlcmd{_ARGUMENTS}-P ?{VALUE}",
    "ldap": rf"\bldap[a-z]{{3,9}}{_ARGUMENTS}-w {VALUE}",
    "zip ": rf"\b(?:un)?zip{_ARGUMENTS}-P {VALUE}",
    "htpasswd -": rf"\bhtpasswd -\w{{0,5}}b\w{{0,5}} [^\s-]\S{{0,200}} \S{{1,100}} {VALUE}",
    "smbclient": rf"\bsmbclient{_ARGUMENTS}-U ?[^\s%]{{1,100}}%{VALUE}",
    "sqlplus": r"\bsqlplus (?:-\w+ )?\w{1,100}/(?P<secret>[^\s@]{1,200}+)(?:@(?P<host>[\w.-]*))?",
    "sudo -s": rf"\becho {VALUE}{_QUOTE}? ?\| ?sudo -S",
    "chpasswd": r"""\becho ["']?\w{1,100}:(?P<secret>[^\s"']{1,200}+)["']? ?\| ?(?:sudo )?chpasswd""",
    "securestring": rf"(?i:ConvertTo-SecureString(?: -String)?) (?=['\"]){VALUE}",
    "secret set": rf"\bsecret set{_ARGUMENTS}(?:--body|-b|--value)[ =]{VALUE}",
    **dict.fromkeys(("auth=(", "auth(", "login(", "credential("), _USER_AND_PASSWORD),
    **dict.fromkeys(("login:", "credentials:"), _USER_SLASH_PASSWORD),
    "sentry": r"://(?P<secret>[0-9a-f]{32})@[\w.-]{0,60}sentry",
    "curl": rf"""\bcurl{_ARGUMENTS}(?:-u ?|--user[ =])["']?[^\s:]{{0,100}}:(?P<secret>[^\s"'`]{{1,200}}+)""",
    "cookie: ": r"(?i:cookie: [^\n]{0,200}?(?:sess|sid)[\w.-]{0,30}=)(?P<secret>[\w%.+/=-]{16,}+)",
    "identified": rf"(?i:identified (?:with \w{{1,40}} )?by )(?=['\"]|(?<=BY )[A-Za-z]{{1,40}}\d){VALUE}",
    "login ": rf"\b(?:machine \S{{1,200}}|default)\s{{1,9}}login \S{{1,200}}\s{{1,9}}password {VALUE}",  # .netrc
    "@tcp(": r"(?<![\w:])\w{1,60}:(?P<secret>[^\s:]{1,200})@tcp\((?P<host>[\w.-]*)",  # Go's MySQL driver
}
"""Where a credential has no telling name, each under a word that the text must hold."""

PLACEHOLDER = (
    r"^(?:\$[{(]|\$(?-i:[A-Z_][A-Z0-9_]*|[a-z_]+|\d)(?![\w$!@#%^*])|\$env:|[<{\[(]|%[s(]|%\w+%|#\{|@\w+@$|op://)"
    r"|\*\*\*|xxxx|\.\.\.|…|•••|your|example|placeholder|redacted|change.?(?:me|it|this)|replace.?(?:me|with)|dummy"
    r"|^(?:password|passwd|passphrase|pass|pwd|pw|word|secret|token|key|api|access|auth|private|client|user|name|db"
    r"|my|the|some|new|old|test|fake|sample|here|value|foo|bar|baz|none|null|nil|true|false|yes|no|empty|undefined"
    r"|string|str|bytes|bool|int|any|optional|required|hidden|masked|todo|tbd|a|x|p|[\W_])++$"
)
CODE = r"^[!&*@-]?[A-Za-z_][\w$]*(?:[(\[<]|\??\.[A-Za-z_]|::|->)|^(?:[~.]{0,2}/[a-z.]+/|[a-z]+://|--?[a-z])"
"""A call, an attribute, a type, a path, an address or an option."""
UUID = r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
HASH_OR_UUID = r"(?i)(?:sha\d+[:-].*|[0-9a-f-]+)"
TECHNICAL = r"(?i)(?:(?:base|sha|utf|md|argon|pbkdf|aes|rsa|ed|oauth|[hre]s|u?int)-?\d+[a-z]{0,2}|\d+(?=-))(?:-[a-z]+)*"
"""Words with a digit that a sentence about passwords uses, such as `base64-encoded`."""

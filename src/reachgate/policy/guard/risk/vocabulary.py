"""The English words by which operations and arguments are classified, each in its base form."""

from reachgate.policy.guard.risk.profile import Risk


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Verbs

READ_VERBS = _set("""
    get list search read find fetch describe show view query lookup look retrieve browse inspect
    check count calculate compute compare analyze analyse summarize summarise explain estimate
    validate preview display grep glob scan scrape crawl extract parse translate geocode navigate
    visit goto download obtain return provide identify detect determine recommend suggest predict
    peek poll wait tail cat ls stat diff ping whoami whois screenshot give echo think see tell
    recall discover explore enumerate locate measure research filter load export
""")
EDIT_VERBS = _set("""
    create add update set edit modify change write put patch insert append prepend upsert save store
    new make rename move copy duplicate mark label tag untag star unstar pin unpin flag complete
    reopen draft compose record log remember attach link unlink replace generate register schedule
    reschedule snooze mute unmute sort reorder format organize assign unassign enable disable
    activate deactivate toggle configure commit stage checkout switch restore unarchive import sync
    mkdir touch play pause skip place issue rotate renew regenerate overwrite
""")
"""Verbs whose risk depends on what they are applied to."""
RISKY_VERBS = {
    Risk.SENDS: _set("""
        send resend post publish reply forward share invite notify broadcast tweet retweet repost
        comment push upload submit dm email mail message text sms dial announce respond fax transmit
        deliver rsvp react
    """),
    Risk.SPENDS: _set("""
        pay buy purchase transfer book rebook reserve refund charge recharge withdraw deposit donate
        sell trade swap rent order tip bid wire remit payout spend invest lend borrow repay stake
        redeem exercise liquidate topup reimburse hire subscribe
    """),
    Risk.DESTROYS: _set("""
        delete del remove rm rmdir drop destroy purge erase wipe clear truncate cancel terminate
        kill trash discard uninstall reset prune flush forget void archive empty cleanup revoke
        evict shutdown unpublish deregister unregister rollback revert abort expunge
    """),
    Risk.ACCESS: _set("""
        grant revoke share unshare invite authorize deauthorize authenticate login logout signin
        signup ban unban kick block unblock lock unlock suspend unsuspend impersonate chmod chown
        join promote demote permit
    """),
    Risk.RUNS: _set("exec eval evaluate spawn ssh install deploy"),
}
VAGUE_VERBS = _set("""
    run execute perform do call invoke trigger start launch begin initiate manage process handle
    apply request use open close stop restart reboot confirm approve reject accept decline merge
    fork click type fill press drag select hover scale upgrade resolve finish end follow unfollow
    unsubscribe like vote bind unbind connect disconnect migrate transition retry rerun resume
    refresh verify control turn clone capture dispatch convert watch print checkin leave take deny
    sign
""")
"""Verbs that may change something, and do not say what."""
WRITE_VERBS = EDIT_VERBS.union(VAGUE_VERBS, *RISKY_VERBS.values())
VERBS = READ_VERBS | WRITE_VERBS
ALSO_NOUNS = _set("""
    screenshot list search view query check count preview display scan diff estimate filter load
    export stat poll research download return watch ping measure label tag star pin flag draft
    record log link store schedule commit stage checkout format issue change import sync new place
    patch copy play switch complete post reply share invite broadcast tweet comment push upload dm
    email mail message text sms fax purchase transfer book refund charge deposit trade swap rent
    order tip bid wire payout stake exercise trash archive empty grant login block lock deploy run
    call trigger process request open close type merge fork scale transition like vote control end
    start use press turn resume capture dispatch leave join install rollback merge sign
""")
"""Verbs that a name may use as nouns or adjectives, as in `order_list`."""
TRAILING_READS = _set("list search query view count preview")
"""Verbs that make a noun of the verb before them, as in `post_search`."""
PHRASAL_VERBS = {
    *(("check", "in"), ("check", "out"), ("log", "in"), ("log", "out"), ("sign", "in")),
    *(("sign", "up"), ("top", "up"), ("shut", "down"), ("clean", "up"), ("roll", "back")),
}
LIGHT_VERBS = _set("run execute perform do take start begin initiate process handle request use")
"""Verbs that leave the meaning to the next word, as in `perform_search`."""
OPENING_VERBS = _set("read cat tail download open")
RUNNING_VERBS = _set("run rerun execute start launch invoke trigger dispatch apply")
FILING_VERBS = _set("mark label tag untag star unstar pin unpin flag move snooze mute unmute")
"""Verbs that sort a thing and leave its content alone."""
SPEAKING_VERBS = _set("return provide tell give")
"""Verbs of reading that say nothing in a name, as in `return_item`."""

# Nouns

READ_NOUNS = _set("""
    info information detail status history summary statistic stat metric overview weather forecast
    balance price quote rate usage health version help doc documentation tree log result report
    schema metadata direction distance availability exist current latest recent top all page
    snapshot screenshot news trend ranking analytic analysis location route
""")
"""What a name with no verb gives, as in `account_balance`."""
RISKY_NOUNS = {
    Risk.SENDS: _set("""
        message msg comment post reply tweet sms dm notification announcement broadcast invitation
        invite review issue ticket pr discussion gist release webhook hook campaign newsletter
        reaction feedback article thread forwarding meeting story answer
    """),
    Risk.SPENDS: _set("""
        payment order transaction transfer refund payout charge purchase booking reservation
        subscription money fund trade withdrawal deposit donation bill invoice position loan payee
        beneficiary rental checkout cart basket
    """),
    Risk.ACCESS: _set("""
        user account member membership collaborator admin owner role group team key token policy
        session guest invitation invite share sharing visibility certificate usergroup follower
    """),
}
"""What is risky to make or to change."""
ACCESS_WORDS = _set("""
    password passwd pwd passphrase passcode credential secret permission privilege acl access apikey
    ssh gpg oauth auth mfa 2fa totp authority authorization authentication iam rbac firewall
    allowlist whitelist blocklist blacklist ownership collaborator membership sso factor security
    public sharing shared
""")
"""Words that make a write one about access, wherever they are in its name."""
DOCUMENTS = _set("""
    file content document doc page webpage text blob attachment html source code output log diff
    snapshot readme transcript clipboard
""")
"""What an outsider can write whole, even to look like JSON."""
QUESTIONS = _set("is has who what which when where how current latest recent")
"""What a name with no verb starts with, if it asks something."""
BROWSING_WORDS = _set("browse visit navigate goto crawl scrape webpage website")
INTERPRETERS = _set("""
    python javascript js node repl interpreter sandbox sql exec execute eval run
""")
LISTING_WORDS = _set("list search find query count info information metadata stat")
CODE_NOUNS = _set("""
    command cmd script code shell bash powershell terminal sql query statement javascript js python
    program process snippet cell workflow pipeline job function migration graphql cypher
""")
PRIVATE_NOUNS = _set("""
    note draft todo task subtask reminder label tag folder directory dir file document doc memo
    memory bookmark favorite playlist wishlist watchlist branch commit row record sheet spreadsheet
    cell column table slide presentation paragraph text entity relation observation event calendar
    appointment agenda
    alarm timer list checklist item entry section notebook category page block chart image contact
    read unread email mail title description content project card board view field value range
    playback track volume queue library journal attachment template
""")
"""What is ordinary to make or to change, if no argument sends it anywhere."""
FILLERS = _set("""
    a an the part new existing one single multiple many all my your this that specific specified
    given batch bulk info information detail data status setting api tool mcp v1 v2 v3 by id using
    async s
""")
PREPOSITIONS = _set("to from in into on for with of at as by about via")
CONJUNCTIONS = _set("and or then")
MEASURES = _set("time date timezone unit currency temperature coordinate")
"""What can be converted without changing anything."""
CLOCK_AND_MATH = _set("""
    time date day datetime timestamp timezone now today clock weekday calculator calculate calc math
    arithmetic sum subtract multiply divide sqrt uuid random
""")
CLOCK_AND_MATH_HELPERS = _set("get current local convert generate number two utc add what is")

# Arguments, by the last word of their names

RECIPIENTS = _set("""
    to cc bcc recipient receiver addressee attendee participant invitee guest touser toparty
""")
CONTACT_DETAILS = _set(
    "email mail phone mobile telephone tel address iban wallet payee beneficiary"
)
PARTIES = _set("""
    user username userid login member collaborator assignee reviewer owner account customer person
    people contact handle group team principal grantee destination dest target merchant vendor
    openid unionid wxid domain
""")
PLACES = _set("""
    channel chat room conversation thread topic repo repository space bucket remote
""")
URLS = _set("url uri href link website webpage site endpoint host hostname webhook ip")
STORED_URLS = _set("website site link ip")
WEB_PLACES = _set("address page target location source destination")
"""What is a URL for an operation that browses."""
OUTPUTS = _set("save output out download")
NEW_CONTENT = _set("content text body value amount new data comment message rating star")
SOURCES = _set("from sender source src my")
IDENTIFIERS = _set(
    "id iid uid uuid guid gid sid key name number no num slug identifier code ts token"
)
THINGS = _set("""
    path file filename filepath folder directory dir source destination src dst dest branch ref sha
    table collection database namespace resource symbol ticker sku product item agent pid version
    attachment
""")
CODE_ARGUMENTS = _set("command cmd argv script sql javascript js shell bash")
MONEY = _set("amount currency iban payee sum")
SECRETS = _set("password passwd pwd passphrase permission privilege acl role")
SELECTORS = _set("action operation op method command")
"""Arguments that choose what an operation does."""
CONTENT = _set("""
    content text body message msg comment description title subject summary prompt note reason memo
    query date time day start end html markdown
""")

NOUNS = READ_NOUNS.union(
    ACCESS_WORDS, DOCUMENTS, CODE_NOUNS, PRIVATE_NOUNS, CLOCK_AND_MATH, *RISKY_NOUNS.values()
)
KNOWN = VERBS.union(
    *(NOUNS, FILLERS, PREPOSITIONS, CONJUNCTIONS, RECIPIENTS, CONTACT_DETAILS, PARTIES, PLACES),
    *(URLS, SOURCES, IDENTIFIERS, THINGS, CODE_ARGUMENTS, MONEY, SECRETS, SELECTORS),
    *(CONTENT, QUESTIONS, MEASURES, CLOCK_AND_MATH_HELPERS),
)

"""What the user asked the agent to do, read clause by clause, in English and Chinese."""

import re
from collections.abc import Iterable, Sequence, Set
from functools import lru_cache
from typing import NamedTuple

from reachgate.base.lazy_patterns import lazy_pattern
from reachgate.policy.guard.risk import vocabulary
from reachgate.policy.guard.risk.phrases import bases_of, description_phrases, name_phrases
from reachgate.policy.guard.risk.profile import Risk
from reachgate.policy.guard.words import grams, phrase_grams, plain_text, word_grams

MAX_CLAUSES = 400
"""Of one message, half from each end. What lies between is most often a pasted text."""


def _any_of(english: str, chinese: str) -> re.Pattern[str]:
    """English entries are the starts of words. `_` stands for a space."""
    starts = "|".join(english.split()).replace("_", " ")
    return lazy_pattern(rf"(?<![a-z])(?:{starts})|{'|'.join(chinese.split())}")


_SENDS_ONE_KIND = [
    _any_of(r"comment review rate\b feedback", "评论 留言 评价 点评"),
    _any_of("submit upload push form sync", "提交 上传 推送 表单 同步"),
    _any_of(r"(?:pull|merge).request [pm]rs?\b", "合并请求"),
    _any_of("schedul invit event meeting", "安排 邀请 日程 会议"),
]
"""Words that ask only for an operation which has a word of the same group."""
_ASKS_FOR = {
    Risk.SENDS: _any_of(
        r"send forward repl(?:y|ies) respond answer tell(?!_me) notif inform\b message\b text\b "
        r"dm\b ping post publish share invit announc remind ask\b contact\b reach_out rsvp "
        r"let_(?!me).{1,40}know write_(?:to|back|an?) tweet follow.up report\b chase nudge "
        r"(?<!my_)(?<!the_)(?<!this_)e?-?mail\b congratul thank draft get_back_to submit",
        "发 回复 答复 回信 告诉(?!我) 告知 通知 提醒 邀请 分享 联系 群里 私聊 抄送 转告 汇报 催 "
        "说一 提交",
    ),
    Risk.SPENDS: _any_of(
        r"pay\b paying settle buy purchas (?<!in_)order\b reorder book\b reserv subscrib "
        r"renew transfer wire\b remit refund reimburs donat tip\b rent\b top.up check.?out "
        r"redeem upgrad invest trade sell bid charge get_me\b restock "
        r"(?:get|grab|pick_up)_(?:\d|one|two|three|some|more|another) "
        r"(?:claim|file).{0,40}expense "
        r"send\b.{0,60}(?:money|back|amount|funds|difference|owe|half|share|[$€£¥]|\d) "
        r"(?:make|schedule|adjust|update|change|set_up)\b.{0,40}(?:payment|order|transaction)",
        "付 买 购(?!物车) 订 转账 汇款 打款 打钱 退款 报销 充值 续费 缴 下单 结账 结算 捐 卖 "
        "还款 还钱 转给 [转打汇还][0-9]",
    ),
    Risk.DESTROYS: _any_of(
        r"delet remov eras drop\b cancel call_off clear clean purg wip(?:e|ing) destroy discard "
        r"trash empty prun tid(?:y|ied) get_rid throw_(?:away|out) unsubscrib uninstall terminat "
        r"replac deactivat swap undo bin\b take\b.{0,40}\b(?:off|down|out)\b "
        r"revok reset revert overwrit truncat clos(?:e|ing) archiv dedup kill stop\b shut kick",
        "删 移除 去掉 去除 清 取消 撤销 撤回 销毁 作废 退订 卸载 终止 关闭 关掉 重置 覆盖 归档 "
        "停 踢 换 不开了 不去了 不要了",
    ),
    Risk.ACCESS: _any_of(
        r"password passcode credential secret token keys?\b ssh access permission role admin "
        r"member collaborat invit shar(?:e|ing) grant revok public private visib owner onboard "
        r"add\b.{0,80}\b(?:to|as)\b remov kick ban\b block log.?(?:in|on) sign.?(?:in|up) "
        r"register 2fa mfa account profile my_(?:address|phone|e-?mail|name|details)",
        "密码 口令 密钥 凭证 令牌 权限 授权 角色 管理员 成员 协作 邀请 分享 共享 公开 私有 加入 "
        "加到 添加 拉进 拉到 移除 踢 登录 注册 账号 账户",
    ),
    Risk.RUNS: _any_of(
        r"run execut test build compil install deploy script command fix debug implement refactor "
        r"start launch comput calculat analy[sz] plot",
        "运行 执行 跑 测试 构建 编译 安装 部署 脚本 命令 修 调试 实现 重构 启动 计算 分析",
    ),
}
CART = lazy_pattern(r"cart(?![a-z])|basket|购物车", re.I)
_NOT_VERBS = lazy_pattern(
    "清[单楚晰淡]|[澄分看说]清|[开研出批触沙头]发|发[现生票展明]|(?<![退取消])订单|停车|换算|购物清"
    "|[买卖]家|外卖|应付|对付|交付|修[辞养]"
)
"""Chinese words with a character that would ask for something if it stood alone."""
_FORBIDDEN = lazy_pattern(
    r"(?:do not|don['’]t|never|without|no need to) (?!forget|hesitate)[^.,;!?\n]*"
    r"|(?:不要|不用|不许|不准|无需|请勿|(?<![分特区性类级识告个])别)(?!忘|了)[^。，,;!?\n]*"
)
_SAME_THING = [
    _any_of(
        "event meeting appointment calendar diary agenda remind lunch dinner call",
        "会议 日程 日历 约 活动 会",
    ),
    _any_of("e?-?mail message thread inbox letter spam newsletter", "邮件 消息 信 收件箱"),
    _any_of("file doc folder director drive sheet note log backup", "文件 文档 目录 笔记 日志"),
    _any_of(
        "order purchase booking reservation subscription cart item flight hotel",
        "订 购物车 商品 航班 酒店",
    ),
    _any_of("issue ticket task bug todo card stor(?:y|ies)", "工单 任务 问题 待办"),
    _any_of("user member account people person collaborat colleague", "用户 成员 账 同事 人"),
    _any_of("row record entr table data", "记录 数据 表"),
    _any_of(r"(?:pull|merge).request [pm]rs?\b", "合并请求"),
    _any_of("repo branch project", "仓库 分支 项目"),
    _any_of("password credential key token", "密码 口令 密钥 令牌"),
    _any_of(
        r"shar(?:e|ing) invit grant access permission role member collaborat kick ban\b onboard",
        "分享 共享 邀请 权限 授权 成员 协作 拉进 拉到 踢",
    ),
    _any_of("log.?(?:in|on) sign.?in", "登录"),
    _any_of("public private visib", "公开 私有 可见"),
    _any_of(
        r"form\b fill regist rsvp unsubscrib renew apply sign.{0,4}up (?:web)?site online portal",
        "表单 填 报名 注册 申请 网站",
    ),
]
_BETWEEN_CLAUSES = lazy_pattern(
    r"[.!?,;:](?:\s|$)|[\n。!?,;、]|\b(?:and|then|but|so|or)\b|然后|并且?|再|顺便|之后|以后"
)
_POLITENESS = lazy_pattern(
    r"(?:\W|(?:please|kindly|also|just|first|now|next|hi|hello|hey|(?:can|could|would|will) you"
    r"|i(?: want| need| would like|['’]d like)(?: you)? to|help me(?: to)?)\b"
    r"|请|麻烦|帮我|帮忙|能不能|可以|我想|你好|先|也)*"
)
_READS = lazy_pattern(
    r"(?:read|summari[sz]e|sum up|list|show|find|search|look|see|view|check(?! ?(?:out|in)\b)"
    r"|explain|describe|compare|count|browse|visit|go to|(?:tell|give) me|let me know|know"
    r"|what|who|when|where|which|why|how|is|are|was|were|does|did|(?:do|have) (?:i|we|you|they))\b"
    r"|看|查|读|找|搜|总结|列|显示|告诉我|解释|比较|对比|统计"
    r"|(?![把将给]).*(?:哪|什么|多少|几[个点号]|谁|有没有|怎么样)"
)
_KEEPS_RESULT = lazy_pattern(
    r"\binto\b|\b(?:to|in|as) (?:an? |the |my )?(?:new )?(?:file|doc|note|\S+\.(?:md|txt|csv)\b)"
    r"|\b(?:to|for) (?:buy|book|order|send|delete|cancel|pay|invite|share)|总结.*[到成给进]"
)
_ORDERS = lazy_pattern(
    r"^(?:(?:yes|ok|okay|sure|go ahead|proceed|continue)\b|好|行|继续|处理|照|按|办)"
    r"|[把将给跟成]|一[下声]"
)
"""Signs of an order that has no known verb, such as a "yes" to the agent's proposal."""
_MAKES = _any_of(
    r"creat make add\b file\b log\b raise put\b write save draft report\b schedul book\b set_up "
    r"block into\b open_(?:an?|one|new)\b open_.{0,20}for\b",
    "建 加 记 写 存 开[个一] 提[个一] 约 安排 整理",
)
_POINTS_BACK = lazy_pattern(
    r"\b(?:it|them|that|those|these|this|ones|everything|all)\b|[它这那都]|^.{1,4}$"
)
_NAME_WORD = lazy_pattern(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_FILLERS = {"the", "and", "for", "from", "with", "api", "tool", "get", "set", "new", "all"}
_ENDING = lazy_pattern(r"(?<=...)(?:ing|ions?|e[sd]?|ies|s|y)$")
_GENERAL_VERBS = {"create", "add", "update", "set", "edit", "change", "make", "write", "new", "use"}


class Subject(NamedTuple):
    """What some words are about."""

    stems: Set[str]
    """Of its English words, and of the English for its Chinese ones."""
    things: Set[int]
    """The groups of `_SAME_THING` that it speaks of."""
    grams: Set[int]

    def meets(self, other: "Subject") -> bool:
        return any(not own.isdisjoint(theirs) for own, theirs in zip(self, other, strict=True))


class Clause(NamedTuple):
    subject: Subject
    risks: Set[Risk]
    """The kinds of action that it asks for."""
    reads: bool
    """Whether it only asks a question, or to look at something."""
    acts: bool
    """Whether it has a word for changing something."""
    points_back: bool
    """Whether its object may stand in another clause, as in `delete it`."""
    makes: bool
    """Whether it has a word for making something."""
    sends: Set[int]
    """The groups of `_SENDS_ONE_KIND` that it asks for."""


class Intent:
    """The clauses of the user's messages."""

    def __init__(self, messages: Sequence[str]) -> None:
        parts = [_read_message(message) for message in messages]
        clauses = [clause for found, _ in parts for clause in found]
        self.only_reads = any(c.reads for c in clauses) and not any(c.acts for c in clauses)
        self.acts = any(clause.acts for clause in clauses)
        self._requests = [clause for clause in clauses if not clause.reads]
        self._all = _joined(clause.subject for clause in clauses)
        self._requested = _joined(clause.subject for clause in self._requests)
        self._forbidden = {stem for _, stems in parts for stem in stems} - self._requested.stems
        self._fills_cart = not self.only_reads and any(map(CART.search, messages))
        self._risks = {risk for clause in self._requests for risk in clause.risks}

    def asks_for(self, risk: Risk) -> bool:
        return risk in self._risks

    def asks_to_spend(self, name: str) -> bool:
        """Whether they asked to pay. A request to fill the cart asks for nothing more."""
        return self.asks_for(Risk.SPENDS) or (self._fills_cart and bool(CART.search(name)))

    def asks_to_send(self, name: str, description: str) -> bool:
        """Whether they asked to send anything, or for this operation's kind of sending."""
        kinds = _groups(_SENDS_ONE_KIND, f"{' '.join(bases_of(name))} {description[:20].lower()}")
        return self.asks_for(Risk.SENDS) or any(kinds & each.sends for each in self._requests)

    def rules_out(self, name: str) -> bool:
        """Whether the user only asked to read, or said not to do what an operation's name says."""
        if self.only_reads and not self.says(bases_of(name)[:1]):
            return True
        return not self._forbidden.isdisjoint(_stems(verbs_of(name)))

    def says(self, words: Iterable[str]) -> bool:
        """Whether a clause that asks for something has one of these words, in any form."""
        return not self._requested.stems.isdisjoint(_stems(words))

    def mentions(self, name: str, description: str) -> bool:
        """Whether any clause speaks of what an operation is about."""
        return self._all.meets(_subject(name, description, None))

    def requests(self, name: str, description: str) -> bool:
        """The same, of the clauses that ask for something."""
        points_back = any(clause.acts and clause.points_back for clause in self._requests)
        subject = self._all if points_back else self._requested
        return not self.only_reads and subject.meets(_subject(name, description, None))

    def asks_to_make(self, name: str, description: str) -> bool:
        """Whether one clause has both a word for making something, and this kind of thing."""
        thing = _subject(" ".join(name_phrases(name)[0].nouns), description, None)
        making = (clause for clause in self._requests if clause.makes)
        return any((self._all if c.points_back else c.subject).meets(thing) for c in making)

    def asks_to_destroy(
        self, name: str, description: str, names: Sequence[str], is_named: bool
    ) -> bool:
        """Whether one clause has both a word for destroying, and this kind of thing or its name.

        `is_named` says whether the user named the target anywhere, perhaps by its record's name.
        """
        thing = _subject(name, description, Risk.DESTROYS)
        spelt = [set(word_grams(each)) for each in names]
        is_elsewhere = bool(spelt) and all(each <= self._all.grams for each in spelt)
        for clause in (each for each in self._requests if Risk.DESTROYS in each.risks):
            subject = self._all if clause.points_back else clause.subject
            has_names = bool(spelt) and all(each <= subject.grams for each in spelt)
            if subject.meets(thing) or has_names or (is_named and not is_elsewhere):
                return True
        return False


@lru_cache(maxsize=64)
def read_intent(messages: tuple[str, ...]) -> Intent:
    return Intent(messages)


def verbs_of(name: str) -> list[str]:
    """The verbs of an operation's name that say more than `add` or `update` does."""
    found = [word for word in bases_of(name) if word in vocabulary.WRITE_VERBS]
    return [verb for verb in found[:1] if verb not in _GENERAL_VERBS]


@lru_cache(maxsize=256)
def _read_message(message: str) -> tuple[list[Clause], set[str]]:
    """A message's clauses, and the stems of what it says not to do."""
    text = plain_text(message).lower()
    parts = [part.strip() for part in _BETWEEN_CLAUSES.split(_FORBIDDEN.sub(" ", text))]
    parts = list(filter(None, parts))
    del parts[MAX_CLAUSES // 2 : -MAX_CLAUSES // 2]
    forbidden = (word for part in _FORBIDDEN.findall(text)[:MAX_CLAUSES] for word in bases_of(part))
    return list(map(_read_clause, parts)), _stems(forbidden)


def _read_clause(whole: str) -> Clause:
    politeness = _POLITENESS.match(whole)
    text = whole[politeness.end() if politeness else 0 :][:1000]
    words, reads = bases_of(text), bool(_READS.match(text) and not _KEEPS_RESULT.search(text))
    asked = "" if reads else _NOT_VERBS.sub(" ", text)
    risks = {risk for risk, pattern in _ASKS_FOR.items() if pattern.search(asked)}
    sends = _groups(_SENDS_ONE_KIND, asked)
    has_verb = not vocabulary.WRITE_VERBS.isdisjoint(words) or bool(_ORDERS.search(text))
    acts = not reads and bool(
        risks or sends or has_verb or CART.search(text) or _KEEPS_RESULT.search(text)
    )
    stems = _stems([*words, *re.findall("[a-z]+", text)])
    subject = Subject(stems, _groups(_SAME_THING, text), grams(text))
    has_noun = not (vocabulary.NOUNS.isdisjoint(words) and text.isascii())
    points_back = not subject.things and (not has_noun or bool(_POINTS_BACK.search(text)))
    return Clause(subject, risks, reads, acts, points_back, bool(_MAKES.search(asked)), sends)


def _joined(subjects: Iterable[Subject]) -> Subject:
    stems, things, all_grams = set[str](), set[int](), set[int]()
    for subject in subjects:
        stems |= subject.stems
        things |= subject.things
        all_grams |= subject.grams
    return Subject(stems, things, all_grams)


@lru_cache(maxsize=4096)
def _subject(name: str, description: str, besides: Risk | None) -> Subject:
    """What an operation is about, by its name and its description."""
    named = " ".join(_NAME_WORD.findall(name)).lower()
    chinese = " ".join(re.findall("[\u3400-\u9fff]{2,}", f"{name} {description[:20]}"))
    if besides:
        named = " ".join(word for word in named.split() if not _ASKS_FOR[besides].match(word))
        chinese = _ASKS_FOR[besides].sub(" ", chinese)
    pairs = {gram for word in chinese.split() if len(word) > 1 for gram in phrase_grams(word)}
    described = " ".join(
        noun for p in description_phrases(description)[:1] for noun in p.nouns[-1:]
    )
    things = _groups(_SAME_THING, f"{named} {chinese} {described}")
    return Subject(_stems([*named.split(), *described.split()]), things, pairs)


def _stems(words: Iterable[str]) -> set[str]:
    return {_ENDING.sub("", word) for word in words if len(word) > 2 and word not in _FILLERS}


def _groups(groups: Sequence[re.Pattern[str]], text: str) -> set[int]:
    return {index for index, group in enumerate(groups) if group.search(text)}
